package yonder;

import static org.junit.jupiter.api.Assertions.assertEquals;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.List;
import java.util.Locale;
import java.util.stream.Stream;

/** Daemons n1 and n2 on loopback, which end with this process at the latest. */
public final class Cluster implements AutoCloseable {
  private final Path dir = Files.createTempDirectory("yonder-java");
  private final String link;
  private final Child daemons;

  public Cluster(String link, String... flags) throws IOException {
    this.link = link;
    List<String> command = yonder("up", "--nodes=2", "--data=" + dir.resolve("data"));
    command.addAll(List.of(flags));
    command.addAll(List.of("--", "sh", "-c", "echo ready; cat"));
    daemons = new Child(command);
    assertEquals("ready", daemons.readLine());
  }

  /** The links to try, which {@code -Dlinks} may name. */
  public static List<String> links() {
    return List.of(System.getProperty("links", "shm,tcp").split(","));
  }

  private List<String> yonder(String... arguments) {
    List<String> command = new ArrayList<>(List.of(System.getProperty("yonder.program")));
    command.addAll(List.of(arguments));
    command.addAll(List.of("--dir=" + dir, "--transport=" + link));
    return command;
  }

  /** Starts a daemon that the caller must kill. */
  public Child addNode(String name) throws IOException {
    try (Client client = attach("n1")) {
      List<String> command = new ArrayList<>(List.of("setpriv", "--pdeathsig=KILL"));
      command.addAll(yonder("node", "--name=" + name, "--join=" + client.status().directory()));
      return new Child(command);
    }
  }

  public long pid(String node) {
    try (Client client = attach(node)) {
      return client.status().nodes().stream().filter(it -> it.name().equals(node)).findAny().orElseThrow().pid();
    }
  }

  public Path dir() {
    return dir;
  }

  public Client attach(String node) {
    return attach(dir.toString(), node);
  }

  public static Client attach(String dir, String node) {
    return Client.attach(new AttachOptions().dir(Path.of(dir)).via(node).waitFor(Checks.PATIENCE))
        .withTimeout(Checks.PATIENCE);
  }

  public Client embed() {
    return embed(dir.toString(), link);
  }

  public static Client embed(String dir, String link) {
    Transport transport = Transport.valueOf(link.toUpperCase(Locale.ROOT));
    return Client.embed(new NodeOptions().dir(Path.of(dir)).transport(transport)).withTimeout(Checks.PATIENCE);
  }

  @Override
  public void close() throws IOException {
    daemons.close();
    try (Stream<Path> files = Files.walk(dir)) {
      for (Path file : files.sorted(Comparator.reverseOrder()).toList()) {
        Files.delete(file);
      }
    }
  }
}
