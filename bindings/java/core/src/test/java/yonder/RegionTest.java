package yonder;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;
import static yonder.Checks.assertFails;
import static yonder.Checks.randomBytes;

import java.nio.ByteBuffer;
import java.nio.ReadOnlyBufferException;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.OptionalLong;
import java.util.concurrent.CompletableFuture;
import java.util.function.Function;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import yonder.YonderException.Kind;

class RegionTest extends OnEachLink {
  @Test
  void clientsThatOpenOrCreateGetTheSameRegion() {
    RegionOptions options = RegionOptions.named("either");
    near.openOrCreate(64, options).fetchAdd(0, 7);
    assertEquals(7, far.openOrCreate(64, options).fetchAdd(0, 0));
    assertFails(Kind.ALREADY_EXISTS, () -> far.openOrCreate(128, options));
    near.free("either");
  }

  @Test
  void everyKindOfMemoryRoundTrips() {
    Region region = farRegion(1 << 20);
    assertEquals(link, Settings.word(region.placement().get(0).link().orElseThrow()));
    for (int size : new int[] {0, 1, 64, 65, 300_000}) {
      byte[] bytes = randomBytes(size);
      for (ByteBuffer from : everyKind(near, bytes)) {
        region.fill(0, region.size(), (byte) 7);
        region.write(9, from.asReadOnlyBuffer());
        region.writeAsync(400_000, from).join();
        for (ByteBuffer into : everyKind(near, new byte[size])) {
          region.read(9, into);
          assertEquals(ByteBuffer.wrap(bytes), into);
          assertEquals(0, into.duplicate().clear().get(into.limit()), "the byte after the limit");
          into.put(into.position(), new byte[size]);
          assertEquals(ByteBuffer.wrap(bytes), region.readAsync(400_000, into).join());
        }
      }
    }
  }

  @Test
  void atomicsOfManyFuturesLoseNothing() {
    Region region = farRegion(64);
    List<CompletableFuture<Long>> adds = Stream.generate(() -> region.fetchAddAsync(8, 1)).limit(500).toList();
    assertEquals(500, adds.stream().map(CompletableFuture::join).distinct().count());
    assertEquals(500, region.compareSwap(8, 500, -1));
    assertEquals(-1, region.compareSwapAsync(8, 0, 5).join());
    assertEquals(-1, region.fetchAdd(8, 2));
    byte[] word = new byte[8];
    region.read(8, word);
    assertArrayEquals(new byte[] {1, 0, 0, 0, 0, 0, 0, 0}, word);
  }

  @Test
  void batchesMixRegionsAndMemory() {
    List<Function<Batch, long[]>> ways = List.of(Batch::run, batch -> batch.runAsync().join());
    for (Function<Batch, long[]> run : ways) {
      Region first = farRegion(4096);
      Region second = farRegion(64);
      List<ByteBuffer> from = everyKind(near, randomBytes(100));
      List<ByteBuffer> into = everyKind(near, new byte[100]);
      Batch batch = Batch.ordered().fetchAdd(second, 0, 4);
      for (int kind = 0; kind < 3; kind++) {
        batch.write(first, kind * 100, from.get(kind)).read(first, kind * 100, into.get(2 - kind));
      }
      assertArrayEquals(new long[] {0, 4, 9}, run.apply(batch.compareSwap(second, 0, 4, 9).fetchAdd(second, 0, 0)));
      assertEquals(from, into);
      assertEquals(0, run.apply(new Batch()).length);
      assertFails(Kind.OUT_OF_RANGE, () -> run.apply(new Batch().read(second, 0, into.get(0))));
    }
  }

  @Test
  void aNamedRegionIsSharedMovedAndFreed() {
    Region region = near.create(1 << 16, RegionOptions.named("shared").on("n1"));
    region.write(0, utf8("abc"));
    region.copyTo(0, 3, region, 3);
    region.grant("others", Access.WRITE);
    region.moveRangeTo(0, 4096, "n2");
    assertEquals(List.of("n2", "n1"), region.placement().stream().map(Placement::node).toList());
    region.moveTo("n2");
    RegionInfo expected = new RegionInfo(Optional.of("shared"), near.tenant(), 1 << 16, List.of("n2"), Atomics.CPU,
        false, false, Access.MASTER, Map.of("others", Access.WRITE));
    assertEquals(expected, region.info());
    region.revoke("others");
    assertTrue(far.regions().stream().anyMatch(it -> it.name().equals(region.name()) && it.grants().isEmpty()));
    Region other = far.open("shared");
    byte[] bytes = new byte[6];
    other.doneWith(0, 4096);
    other.read(0, bytes);
    assertArrayEquals(utf8("abcabc"), bytes);
    near.free("shared");
    assertFails(Kind.STALE, () -> other.read(0, bytes));
  }

  @Test
  void onlyADurableRegionPersists() {
    Region region = near.create(8192, RegionOptions.named("journal").durable());
    assertTrue(region.isDurable());
    region.persistRanges(0, 8, 4096, 64);
    assertFails(Kind.OUT_OF_RANGE, () -> region.persist(8192, 8));
    assertFails(Kind.INVALID_INPUT, () -> region.persistRanges(0));
    assertThrows(YonderException.class, () -> farRegion(64).persist(0, 8));
    region.free();
  }

  @Test
  void publishedAndExposedBuffersAreTheRegionsBytes() {
    ByteBuffer pooled = near.buffer(4096);
    ByteBuffer direct = ByteBuffer.allocateDirect(4096);
    assertFails(Kind.INVALID_INPUT, () -> near.publish(pooled.slice(0, 64), new RegionOptions()));
    assertFails(Kind.INVALID_INPUT, () -> far.publish(pooled, new RegionOptions()));
    try (Client embedded = cluster.embed();
        Region published = near.publish(pooled, RegionOptions.named("published").tiedToClient())) {
      far.open("published").write(1, utf8("p"));
      assertEquals('p', pooled.get(1));
      if (link.equals("tcp")) {
        try (Region exposed = embedded.expose(direct, RegionOptions.named("exposed"))) {
          far.open("exposed").write(1, utf8("e"));
        }
        assertEquals('e', direct.get(1));
        assertFails(Kind.NOT_FOUND, () -> far.open("exposed"));
      }
      assertFails(Kind.INVALID_INPUT, () -> embedded.expose(ByteBuffer.allocate(64), new RegionOptions()));
    }
  }

  @Test
  void badInputNamesItsCause() {
    Region region = farRegion(64);
    assertFalse(assertFails(Kind.OUT_OF_RANGE, () -> region.read(60, new byte[8])).mayHaveHappened());
    assertFails(Kind.OUT_OF_RANGE, () -> region.write(-1, new byte[1]));
    assertFails(Kind.OUT_OF_RANGE, () -> region.fetchAddAsync(-8, 1).join());
    assertFails(Kind.OUT_OF_RANGE, () -> near.buffer(-1));
    assertFails(Kind.MISALIGNED, () -> region.fetchAdd(4, 1));
    assertFails(Kind.INVALID_INPUT, () -> near.open("\ud800"));
    assertFails(Kind.INVALID_INPUT, () -> region.withTimeout(Duration.ofSeconds(-1)));
    assertFails(Kind.INVALID_INPUT, () -> ClientId.parse("nonsense"));
    assertTrue(assertFails(Kind.NOT_FOUND, () -> near.open("naïve😀")).getMessage().contains("naïve😀"));
    assertThrows(NullPointerException.class, () -> near.open(null));
    assertThrows(ReadOnlyBufferException.class, () -> region.read(0, ByteBuffer.allocateDirect(8).asReadOnlyBuffer()));
    assertEquals(0, region.withTimeout(Duration.ofSeconds(Long.MAX_VALUE)).fetchAdd(0, 0));
  }

  @Test
  void theOperatorSeesAndLimitsTenants() {
    OptionalLong none = OptionalLong.empty();
    Limits limits = new Limits(OptionalLong.of(1 << 20), OptionalLong.of(2), OptionalLong.of(3), OptionalLong.of(4),
        none, OptionalLong.of(1 << 30), Limits.Priority.HIGH, 7);
    near.setLimits("others", limits);
    assertEquals(limits, far.limits("others"));
    try (Region region = farRegion(1 << 20)) {
      assertTrue(near.tenants().stream().anyMatch(it -> it.node().equals("n2") && it.memory() >= region.size()));
    }
    assertTrue(near.status().nodes().stream().anyMatch(node -> node.name().equals("n2") && node.up()));
    assertFails(Kind.NOT_FOUND, () -> near.drain("n9"));
  }
}
