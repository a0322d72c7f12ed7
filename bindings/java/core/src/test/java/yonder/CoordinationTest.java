package yonder;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertNotEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;
import static yonder.Checks.assertFails;

import java.io.IOException;
import java.time.Duration;
import java.util.List;
import java.util.Optional;
import java.util.concurrent.CompletableFuture;
import org.junit.jupiter.api.Test;
import yonder.YonderException.Kind;

class CoordinationTest extends OnEachLink {
  /** Another process, which holds a lock. */
  public static void main(String[] arguments) throws IOException {
    Client client = Cluster.attach(arguments[0], "n2");
    try (Lock.Guard held = client.lock("mortal").acquire()) {
      Child.announce(client.id());
    }
  }

  @Test
  void aKilledHoldersLockPassesOn() throws IOException {
    Lock lock = near.lock("mortal");
    try (Child holder = Child.java(CoordinationTest.class, cluster.dir())) {
      ClientId id = ClientId.parse(holder.readLine());
      CompletableFuture<Void> death = near.watch(ClientId.fromBytes(id.toBytes()));
      assertTrue(lock.tryAcquire().isEmpty());
      assertFails(Kind.TIMED_OUT, lock.withTimeout(BRIEF)::acquire);
      assertFalse(death.isDone());
      holder.kill();
      death.join();
      Lock.Guard guard = lock.acquire();
      assertEquals(Optional.of(id), guard.deadHolder());
      guard.close();
      guard.close();
      assertTrue(Long.compareUnsigned(lock.tryAcquire().orElseThrow().fencingNumber(), guard.fencingNumber()) > 0);
      assertTrue(lock.home().startsWith("n"));
    }
  }

  @Test
  void aBarrierCountsRoundsAndMissesAMember() {
    Barrier first = near.barrier("meeting", 2);
    Barrier second = far.barrier("meeting", 2);
    for (long round = 0; round < 2; round++) {
      CompletableFuture<Long> other = inThread(second::await);
      assertEquals(round, first.await());
      assertEquals(round, other.join());
    }
    second.close();
    assertFails(Kind.MEMBER_LOST, first::await);
  }

  @Test
  void recordsKeepTheirTermsAndEndWithTheirLease() {
    Records records = near.records();
    Watch watch = far.records().watch("owner/");
    long version;
    try (Lease lease = records.lease(Duration.ofMinutes(10))) {
      version = records.put("owner/a", utf8("me"), new RecordOptions().ifAbsent().lease(lease));
      assertTrue(lease.isLive() && !lease.hasEnded());
      assertFails(Kind.CONFLICT, () -> records.put("owner/a", utf8("you"), new RecordOptions().ifAbsent()));
      assertFails(Kind.CONFLICT, () -> records.delete("owner/a", new RecordOptions().ifVersion(version - 1)));
      assertArrayEquals(utf8("me"), records.get("owner/a").orElseThrow().value());
      assertEquals(version, watch.await(Checks.PATIENCE).orElseThrow().record().orElseThrow().version());
    }
    assertEquals(new Watch.Change("owner/a", Optional.empty()), watch.await(Checks.PATIENCE).orElseThrow());
    records.put("owner/b", new byte[0]);
    assertEquals(List.of("owner/b"), records.list("owner/").stream().map(Records.Entry::name).toList());
    assertTrue(records.delete("owner/b"));
  }

  @Test
  void aFencedClientReconnects() {
    far.fence(near.id());
    assertFails(Kind.FENCED, () -> farRegion(64));
    try (Client next = near.reconnect()) {
      assertNotEquals(near.id(), next.id());
      assertEquals(0, next.create(64, new RegionOptions()).fetchAdd(0, 1));
      next.settle();
    }
  }
}
