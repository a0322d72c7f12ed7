package yonder;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.IOException;
import java.nio.ByteBuffer;
import java.time.Duration;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.function.Supplier;
import java.util.stream.Stream;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.params.AfterParameterizedClassInvocation;
import org.junit.jupiter.params.BeforeParameterizedClassInvocation;
import org.junit.jupiter.params.Parameter;
import org.junit.jupiter.params.ParameterizedClass;
import org.junit.jupiter.params.provider.MethodSource;

/** Runs a class's tests over each link, with fresh clients of n1 and n2 for each. */
@ParameterizedClass
@MethodSource("yonder.Cluster#links")
abstract class OnEachLink {
  static final Duration BRIEF = Duration.ofMillis(100);
  static Cluster cluster;

  @Parameter
  String link;
  Client near;
  Client far;

  @BeforeParameterizedClassInvocation
  static void startCluster(String link) throws IOException {
    cluster = new Cluster(link, "--memory=128MiB");
  }

  @AfterParameterizedClassInvocation
  static void stopCluster() throws IOException {
    cluster.close();
  }

  @BeforeEach
  void attach() {
    near = cluster.attach("n1");
    far = cluster.attach("n2");
  }

  @AfterEach
  void detach() {
    near.close();
    far.close();
  }

  Region farRegion(long size) {
    return near.create(size, new RegionOptions().on("n2"));
  }

  /** The same bytes in each kind of memory, none at its start. */
  static List<ByteBuffer> everyKind(Client client, byte[] bytes) {
    int size = bytes.length + 16;
    return Stream.of(ByteBuffer.allocate(size), ByteBuffer.allocateDirect(size), client.buffer(size))
        .map(whole -> whole.slice(3, bytes.length + 8).put(5, bytes).position(5).limit(5 + bytes.length)).toList();
  }

  static <T> CompletableFuture<T> inThread(Supplier<T> work) {
    return CompletableFuture.supplyAsync(work, task -> new Thread(task).start());
  }

  static byte[] utf8(String text) {
    return text.getBytes(UTF_8);
  }
}
