package yonder.jetty;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static yonder.Checks.randomBytes;

import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.api.io.TempDir;
import yonder.Checks;
import yonder.Child;
import yonder.Client;
import yonder.Cluster;
import yonder.Samples;

/**
 * One client asks for one cached file after another, from a server in another process that has both connectors.
 * The server's CPU includes that of its daemon.
 */
class FileBench {
  private static final int ROUNDS = Integer.getInteger("rounds", 5);
  private static final long NANOS = Long.getLong("millis", 300) * 1_000_000;
  private static final List<Integer> SIZES = Stream.of(
      System.getProperty("sizes", "1000,100000,1000000,10000000,90000000").split(",")).map(Integer::valueOf).toList();

  /** Microseconds for each request. */
  private record Cost(double time, double cpu) {}

  private static void get(Web web, int size) {
    long[] length = {0};
    CompletableFuture<Boolean> done = new CompletableFuture<>();
    web.http().newRequest(web.base() + "/" + size + ".bin")
        .onResponseContent((response, bytes) -> length[0] += bytes.remaining())
        .send(result -> done.complete(result.isSucceeded()));
    assertEquals(size, done.join() ? length[0] : -1);
  }

  private static Cost measure(Web web, int size, long nanos, List<Long> server) {
    long cpu = server.stream().mapToLong(Checks::cpuNanos).sum();
    long start = System.nanoTime();
    int count = 0;
    for (; System.nanoTime() - start < nanos; count++) {
      get(web, size);
    }
    double time = (System.nanoTime() - start) / 1e3 / count;
    return new Cost(time, (server.stream().mapToLong(Checks::cpuNanos).sum() - cpu) / 1e3 / count);
  }

  private static void compare(String link, Web socket, Web yonder, List<Long> server) {
    // The compiler needs tens of thousands of requests.
    for (int round = 0; round < Integer.getInteger("warmups", 30); round++) {
      for (Web web : List.of(socket, yonder)) {
        measure(web, SIZES.get(0), NANOS, server);
        measure(web, SIZES.get(round % SIZES.size()), NANOS, server);
      }
    }
    for (int size : SIZES) {
      Samples.Pairs time = new Samples.Pairs();
      Samples.Pairs cpu = new Samples.Pairs();
      for (int round = 0; round < ROUNDS; round++) {
        Cost stock = measure(socket, size, NANOS, server);
        Cost ours = measure(yonder, size, NANOS, server);
        time.add(ours.time, stock.time);
        cpu.add(ours.cpu, stock.cpu);
      }
      System.out.println("| " + link + " | " + size + " | " + time + " | " + cpu + " |");
    }
  }

  @Test
  @Timeout(3600)
  void run(@TempDir Path folder) throws Exception {
    for (int size : SIZES) {
      Files.write(folder.resolve(size + ".bin"), randomBytes(size));
    }
    System.out.println("| link | bytes | us | socket | speed-up | server's CPU, us | socket | saving |");
    for (String link : Cluster.links()) {
      boolean embeds = Boolean.getBoolean("embed");
      try (Cluster cluster = new Cluster(link); Client client = embeds ? cluster.embed() : cluster.attach("n1");
          Child server = Child.java(Site.class, cluster.dir(), embeds ? link : "n2", folder);
          Web socket = Web.ofPort(Integer.parseInt(server.readLine())); Web yonder = Web.of(client, "web")) {
        compare(link, socket, yonder, List.of(server.handle().pid(), cluster.pid("n2")));
      }
    }
  }
}
