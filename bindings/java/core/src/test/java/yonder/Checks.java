package yonder;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertInstanceOf;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.time.Duration;
import java.time.Instant;
import java.util.Random;
import java.util.concurrent.Callable;
import java.util.concurrent.CompletionException;
import java.util.concurrent.ExecutionException;
import org.junit.jupiter.api.function.Executable;

/** What the tests of every module assert with. */
public final class Checks {
  /** Long enough for a machine under heavy load. */
  public static final Duration PATIENCE = Duration.ofSeconds(Long.getLong("patience", 90));

  private Checks() {}

  public static YonderException assertFails(YonderException.Kind kind, Executable work) {
    Throwable thrown = assertThrows(Exception.class, work);
    boolean isWrapped = thrown instanceof CompletionException || thrown instanceof ExecutionException;
    YonderException failure = assertInstanceOf(YonderException.class, isWrapped ? thrown.getCause() : thrown);
    assertEquals(kind, failure.kind(), failure.getMessage());
    return failure;
  }

  public static void eventually(String what, Callable<Boolean> holds) throws Exception {
    Instant deadline = Instant.now().plus(PATIENCE);
    while (!holds.call()) {
      assertTrue(Instant.now().isBefore(deadline), "it never came true that " + what);
      Thread.sleep(20);
    }
  }

  public static byte[] randomBytes(int length) {
    byte[] bytes = new byte[length];
    new Random(length).nextBytes(bytes);
    return bytes;
  }

  /** The CPU that a process has used, to the kernel's 10 ms. */
  public static long cpuNanos(long pid) {
    return ProcessHandle.of(pid).orElseThrow().info().totalCpuDuration().orElseThrow().toNanos();
  }

  /** One of a node's counters. */
  public static long usage(Client client, String node, String counter) {
    return client.status().nodes().stream().filter(each -> each.name().equals(node)).findAny().orElseThrow()
        .usage().get(counter);
  }
}
