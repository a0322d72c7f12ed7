package yonder;

import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.function.Function;
import java.util.function.LongSupplier;

/** A native future. One thread completes all that are not ready at once. */
final class Task<T> extends Stage<T> {
  static final Thread COMPLETER = new Thread(Task::completeAll, "yonder-futures");
  private static final Map<Long, Task<?>> RUNNING = new ConcurrentHashMap<>();

  static {
    COMPLETER.setDaemon(true);
    COMPLETER.setContextClassLoader(null);
    COMPLETER.start();
  }

  private final long id;
  private final Function<Fields, T> read;

  private Task(long id, Function<Fields, T> read) {
    this.id = id;
    this.read = read;
  }

  /** A failure to start is the future's too. */
  static <T> CompletableFuture<T> start(LongSupplier starter, Function<Fields, T> read) {
    Task<T> task;
    try {
      task = new Task<>(starter.getAsLong(), read);
    } catch (YonderException failure) {
      return failedFuture(failure);
    }
    RUNNING.put(task.id, task);
    task.poll();
    return task;
  }

  static CompletableFuture<Void> start(LongSupplier starter) {
    return start(starter, nothing -> null);
  }

  private static void completeAll() {
    for (;;) {
      Task<?> task = RUNNING.get(Native.awaitWoken());
      if (task != null) {
        task.poll();
      }
      // A stage may have set it, and it would end the next one's waits.
      Thread.interrupted();
    }
  }

  private void poll() {
    try {
      byte[] result = take();
      if (result != null) {
        super.complete(read.apply(new Fields(result)));
      }
    } catch (RuntimeException | OutOfMemoryError failure) {
      super.completeExceptionally(failure);
    }
  }

  /** Its outcome, to only one of the threads that ask. */
  private synchronized byte[] take() {
    if (!RUNNING.containsKey(id)) {
      return null;
    }
    boolean hasEnded = true;
    try {
      byte[] result = Native.poll(id);
      hasEnded = result != null;
      return result;
    } finally {
      if (hasEnded) {
        retire();
      }
    }
  }

  /** False if its outcome has been taken. Ending the future from outside would then lose that, a request perhaps. */
  private synchronized boolean retire() {
    Native.forget(id);
    return RUNNING.remove(id) != null;
  }

  @Override
  public boolean cancel(boolean mayInterrupt) {
    return retire() ? super.cancel(mayInterrupt) : isCancelled();
  }

  @Override
  public boolean complete(T value) {
    return retire() && super.complete(value);
  }

  @Override
  public boolean completeExceptionally(Throwable failure) {
    return retire() && super.completeExceptionally(failure);
  }
}
