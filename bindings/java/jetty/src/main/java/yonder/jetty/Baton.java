package yonder.jetty;

import java.util.concurrent.Executor;
import java.util.concurrent.RejectedExecutionException;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.concurrent.atomic.AtomicLong;
import java.util.function.Supplier;
import org.eclipse.jetty.util.VirtualThreads;
import org.eclipse.jetty.util.thread.Invocable;
import org.eclipse.jetty.util.thread.Scheduler;
import org.eclipse.jetty.util.thread.ThreadPool;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * The right to receive, which one thread of the pool has at a time.
 *
 * <p>Waking another thread takes longer than a small request does. So while only one connection is busy, the
 * receiver does that connection's work itself, and is relieved if that lasts. Other work goes to the pool.
 */
final class Baton {
  /**
   * What a frame has made possible.
   *
   * @param connection whose work it is, or null if it is known to take long
   */
  record Work(Object connection, Runnable task) {}

  private static final Logger LOG = LoggerFactory.getLogger(Baton.class);
  /** A connection counts as the only busy one after this many tasks in a row. */
  private static final int STREAK = 8;
  private static final long CHECK_MILLIS = 1;

  private final Supplier<Work> source;
  private final Executor pool;
  private final Executor virtual;
  private final Scheduler scheduler;
  /** Odd while the receiver works. Whoever makes it even again has the baton. */
  private final AtomicLong turn = new AtomicLong();
  private final AtomicBoolean isWatched = new AtomicBoolean();
  private Object last;
  private int streak;

  /** The source waits for work, and gives null at its end. */
  Baton(Supplier<Work> source, Executor pool, Scheduler scheduler) {
    this.source = source;
    this.pool = pool;
    this.scheduler = scheduler;
    virtual = VirtualThreads.getVirtualThreadsExecutor(pool);
  }

  void start() {
    pool.execute(this::receive);
  }

  private void receive() {
    for (Work work = source.get(); work != null; work = source.get()) {
      streak = work.connection == last ? Math.min(STREAK, streak + 1) : 0;
      last = work.connection;
      if ((isOwn(work) || !handOver(work.task)) && !runAndKeep(work.task)) {
        return;
      }
    }
  }

  private boolean isOwn(Work work) {
    if (work.connection == null || pool instanceof ThreadPool threads && threads.isLowOnThreads()) {
      return false;
    }
    return streak == STREAK && virtual == null
        || Invocable.getInvocationType(work.task) == Invocable.InvocationType.NON_BLOCKING;
  }

  private boolean handOver(Runnable task) {
    try {
      (virtual != null ? virtual : pool).execute(task);
      return true;
    } catch (RejectedExecutionException full) {
      return false;
    }
  }

  /** False if this thread has been relieved meanwhile. */
  private boolean runAndKeep(Runnable task) {
    long mine = turn.incrementAndGet();
    if (!isWatched.get() && isWatched.compareAndSet(false, true)) {
      watch(mine - 1);
    }
    try {
      task.run();
    } catch (RuntimeException | Error failure) {
      LOG.warn("A task has failed", failure);
    }
    return turn.compareAndSet(mine, mine + 1);
  }

  private void watch(long seen) {
    scheduler.schedule(() -> check(seen), CHECK_MILLIS, TimeUnit.MILLISECONDS);
  }

  /** The checks go on only while there is work, so an idle server sleeps. */
  private void check(long seen) {
    long now = turn.get();
    if (now != seen) {
      watch(now);
      return;
    }
    if (now % 2 == 1 && turn.compareAndSet(now, now + 1)) {
      relieve();
    }
    isWatched.set(false);
    if (turn.get() % 2 == 1 && isWatched.compareAndSet(false, true)) {
      watch(now);
    }
  }

  private void relieve() {
    try {
      start();
    } catch (RejectedExecutionException full) {
      scheduler.schedule(this::relieve, CHECK_MILLIS, TimeUnit.MILLISECONDS);
    }
  }
}
