package yonder;

import static org.junit.jupiter.api.Assertions.assertDoesNotThrow;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;
import static yonder.Checks.assertFails;
import static yonder.Checks.eventually;

import java.io.IOException;
import java.nio.IntBuffer;
import java.time.Duration;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionException;
import java.util.concurrent.FutureTask;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.atomic.AtomicReference;
import java.util.function.BooleanSupplier;
import java.util.function.Consumer;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import yonder.YonderException.Kind;

/** Closing, collection and interruption. */
class LifetimeTest extends OnEachLink {
  private record Wait(AutoCloseable handle, Runnable block, BooleanSupplier hasBegun) {}

  private List<Wait> waits(String name) {
    Service service = near.serve(new ServiceOptions());
    Lock lock = near.lock(name);
    Barrier barrier = near.barrier(name, 2);
    Watch watch = near.records().watch(name);
    Lock rival = far.lock(name);
    rival.acquire();
    return List.of(new Wait(service, service::receive, () -> true),
        new Wait(lock, lock::acquire, () -> rival.waiting() == 1),
        new Wait(barrier, barrier::await, () -> barrier.waiting() == 1),
        new Wait(watch, () -> watch.await(Duration.ofDays(1)), () -> true));
  }

  private static boolean isInNative(Thread thread) {
    StackTraceElement[] stack = thread.getStackTrace();
    return stack.length > 0 && stack[0].getClassName().equals(Native.class.getName());
  }

  private static void assertEnds(Wait wait, Kind kind, Consumer<Thread> end) throws Exception {
    FutureTask<Boolean> waiter = new FutureTask<>(() -> {
      assertFails(kind, wait.block::run);
      return Thread.interrupted();
    });
    Thread thread = new Thread(waiter);
    thread.start();
    eventually("it waits", () -> isInNative(thread) && wait.hasBegun.getAsBoolean());
    end.accept(thread);
    assertEquals(kind == Kind.INTERRUPTED, waiter.get(60, TimeUnit.SECONDS));
  }

  @Test
  void anInterruptEndsEveryWait() throws Exception {
    for (Wait wait : waits("interrupted")) {
      assertEnds(wait, Kind.INTERRUPTED, Thread::interrupt);
    }
    try (Service silent = far.serve("silent"); Target target = near.connect("silent")) {
      assertEnds(new Wait(target, () -> target.call(new byte[0]), () -> true), Kind.INTERRUPTED, Thread::interrupt);
    }
  }

  @Test
  void closingEndsEveryWait() throws Exception {
    for (Wait wait : waits("closed")) {
      assertEnds(wait, Kind.CLOSED, thread -> assertDoesNotThrow(wait.handle::close));
    }
  }

  @Test
  void closingAClientClosesAllOfIt() {
    Region region = farRegion(64).withTimeout(BRIEF);
    CompletableFuture<Request> receiving = near.serve("family").receiveAsync();
    CompletableFuture<Void> watching = near.watch(far.id());
    CompletableFuture<Void> death = far.watch(near.id());
    near.close();
    near.close();
    assertFails(Kind.CLOSED, () -> region.fetchAdd(0, 1));
    assertFails(Kind.CLOSED, () -> near.open("any"));
    assertFails(Kind.CLOSED, watching::join);
    assertThrows(CompletionException.class, receiving::join);
    death.join();
  }

  @Test
  void aCallThatClosingCutsShortMayHaveHappened() {
    Service service = far.serve("cut");
    CompletableFuture<Reply> call = near.connect("cut").callAsync(Message.of(new byte[1]));
    try (Request request = service.receive()) {
      near.close();
      assertTrue(assertFails(Kind.CLOSED, call::join).mayHaveHappened());
    }
    CompletableFuture<Request> receiving = service.receiveAsync();
    service.close();
    assertFails(Kind.CLOSED, receiving::join);
  }

  @Test
  void aLockThatIsClosedDuringTheWaitIsNotGranted() throws Exception {
    Lock rival = far.lock("contested");
    for (int round = 0; round < 5; round++) {
      Lock lock = near.lock("contested");
      Lock.Guard held = rival.acquire();
      CompletableFuture<Lock.Guard> waiting = inThread(lock::acquire);
      eventually("it waits", () -> rival.waiting() == 1);
      lock.close();
      held.close();
      assertFails(Kind.CLOSED, waiting::join);
    }
  }

  @Test
  void optionsKeepTheirLease() {
    RecordOptions options = new RecordOptions().lease(near.records().lease(Checks.PATIENCE)).ifAbsent();
    for (int round = 0; round < 5; round++) {
      System.gc();
      near.records().put("leased" + round, new byte[1], options);
    }
    assertEquals(5, near.records().list("leased").size());
  }

  /** Another process's service, whose heap is small. */
  public static void main(String[] arguments) throws IOException {
    try (Client client = Cluster.attach(arguments[0], "n2"); Service service = client.serve("small")) {
      System.out.println("serving");
      assertThrows(OutOfMemoryError.class, service::receive);
      Child.announce("full");
    }
  }

  @Test
  void aCallThatTheHeapCannotHoldFailsAtOnce() throws IOException {
    try (Child server = Child.java(List.of("-Xmx16m"), LifetimeTest.class, cluster.dir())) {
      server.readLine();
      assertFails(Kind.REFUSED, () -> near.connect("small").call(new byte[20 << 20]));
      assertEquals("full", server.readLine());
    }
  }

  @Test
  void closingUnderUseOnlyThrows() throws Exception {
    for (int round = 0; round < 20; round++) {
      Region region = farRegion(1 << 16);
      AtomicInteger reads = new AtomicInteger();
      List<CompletableFuture<Object>> users = Stream.generate(() -> inThread(() -> {
        for (byte[] into = new byte[4096];; reads.incrementAndGet()) {
          region.read(0, into);
        }
      })).limit(2).toList();
      eventually("it is in use", () -> reads.get() > 10);
      region.close();
      users.forEach(user -> assertFails(Kind.CLOSED, user::join));
    }
  }

  @Test
  void aViewKeepsItsMemoryUntilItIsCollected() throws Exception {
    Client owner = cluster.attach("n1");
    CompletableFuture<Void> death = far.watch(owner.id());
    AtomicReference<IntBuffer> view = new AtomicReference<>(owner.buffer(1 << 20).slice(64, 64).asIntBuffer());
    view.get().put(0, 42);
    owner.close();
    for (int round = 0; round < 3; round++) {
      System.gc();
      near.buffer(1 << 20).put(64, (byte) 1);
    }
    assertEquals(42, view.get().get(0));
    assertFalse(death.isDone());
    view.set(null);
    eventually("the last of the client has gone", () -> {
      System.gc();
      return death.isDone();
    });
  }

  @Test
  void garbageBuffersMakeRoomForNewOnes() {
    for (int round = 0; round < 8; round++) {
      assertTrue(Loan.addressOf(far, far.buffer(40 << 20)) != 0);
    }
    assertFails(Kind.OUT_OF_MEMORY, () -> far.buffer(200 << 20));
  }

  @Test
  void theyDoSoWhileTheCleanerIsBusy() throws Exception {
    CompletableFuture<Void> begun = new CompletableFuture<>();
    CompletableFuture<Void> ended = new CompletableFuture<>();
    Handle.CLEANER.register(new Object(), () -> {
      begun.complete(null);
      ended.join();
    });
    try {
      eventually("the cleaner is busy", () -> {
        System.gc();
        return begun.isDone();
      });
      garbageBuffersMakeRoomForNewOnes();
    } finally {
      ended.complete(null);
    }
  }
}
