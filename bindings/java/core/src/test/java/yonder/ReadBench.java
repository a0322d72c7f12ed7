package yonder;

import static org.junit.jupiter.api.Assertions.assertEquals;

import java.io.IOException;
import java.nio.ByteBuffer;
import java.util.LinkedHashMap;
import java.util.Map;
import java.util.function.IntConsumer;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;

/** The time of a small read over shared memory. All of it bounds what Java adds. */
class ReadBench {
  private static final int READS = 2_000_000;

  private static double nanosEach(IntConsumer read) {
    long start = System.nanoTime();
    for (int index = 0; index < READS; index++) {
      read.accept(index % 512 * 8);
    }
    return (double) (System.nanoTime() - start) / READS;
  }

  @Test
  void run() throws IOException {
    try (Cluster cluster = new Cluster("shm"); Client client = cluster.attach("n1")) {
      Region region = client.create(4096, new RegionOptions().on("n2"));
      region.fill(0, 4096, (byte) 1);
      byte[] array = new byte[8];
      ByteBuffer pooled = client.buffer(8);
      Map<String, IntConsumer> ways = new LinkedHashMap<>();
      ways.put("8 B read into an array", offset -> region.read(offset, array));
      ways.put("8 B read into a direct buffer", offset -> region.read(offset, pooled));
      ways.put("fetch-add", offset -> region.fetchAdd(offset, 0));
      System.out.println("| work | ns |\n| --- | --- |");
      ways.forEach((name, way) -> {
        Samples times = new Samples();
        nanosEach(way);
        IntStream.range(0, 5).forEach(round -> times.add(nanosEach(way)));
        System.out.println("| " + name + " | " + times + " |");
      });
      assertEquals(0x0101_0101_0101_0101L, ByteBuffer.wrap(array).getLong() & pooled.getLong(0));
    }
  }
}
