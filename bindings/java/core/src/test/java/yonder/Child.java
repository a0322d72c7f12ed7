package yonder;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.junit.jupiter.api.Assertions.assertNotNull;

import java.io.BufferedReader;
import java.io.IOException;
import java.lang.management.ManagementFactory;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.TimeUnit;
import java.util.stream.Stream;

/** A process that a test talks to by lines. It should end when its input does. */
public final class Child implements AutoCloseable {
  private final Process process;
  private final BufferedReader output;

  Child(List<String> command) throws IOException {
    process = new ProcessBuilder(command).redirectError(ProcessBuilder.Redirect.INHERIT).start();
    output = process.inputReader(UTF_8);
  }

  /** Runs a main class of the tests in another JVM, with the flags of this one. */
  public static Child java(Class<?> main, Object... arguments) throws IOException {
    return java(List.of(), main, arguments);
  }

  static Child java(List<String> flags, Class<?> main, Object... arguments) throws IOException {
    List<String> command = new ArrayList<>(List.of(System.getProperty("java.home") + "/bin/java"));
    command.addAll(ManagementFactory.getRuntimeMXBean().getInputArguments());
    command.addAll(flags);
    command.addAll(List.of("-cp", System.getProperty("java.class.path"), main.getName()));
    Stream.of(arguments).map(Object::toString).forEach(command::add);
    return new Child(command);
  }

  /** For the child: says something, and waits until the parent closes it or dies. */
  public static void announce(Object line) throws IOException {
    System.out.println(line);
    System.in.readAllBytes();
  }

  public String readLine() throws IOException {
    String line = output.readLine();
    assertNotNull(line, "the process has ended");
    return line;
  }

  public ProcessHandle handle() {
    return process.toHandle();
  }

  public void kill() {
    process.destroyForcibly().onExit().join();
  }

  @Override
  public void close() throws IOException {
    process.getOutputStream().close();
    process.onExit().completeOnTimeout(process, 30, TimeUnit.SECONDS).join();
    kill();
  }
}
