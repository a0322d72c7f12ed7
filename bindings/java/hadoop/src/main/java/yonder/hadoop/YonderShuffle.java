package yonder.hadoop;

import java.io.IOException;
import java.time.Duration;
import java.util.concurrent.Callable;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicReference;
import org.apache.hadoop.mapred.JobID;
import org.apache.hadoop.mapred.RawKeyValueIterator;
import org.apache.hadoop.mapred.ShuffleConsumerPlugin;
import org.apache.hadoop.mapred.TaskAttemptID;
import org.apache.hadoop.mapred.TaskCompletionEvent;
import org.apache.hadoop.mapred.TaskStatus;
import org.apache.hadoop.mapreduce.MRJobConfig;
import org.apache.hadoop.mapreduce.task.reduce.MergeManager;
import org.apache.hadoop.mapreduce.task.reduce.MergeManagerImpl;
import org.apache.hadoop.mapreduce.task.reduce.Shuffle;
import org.apache.hadoop.mapreduce.task.reduce.ShuffleClientMetrics;
import org.apache.hadoop.mapreduce.task.reduce.ShuffleSchedulerImpl;
import yonder.Client;

/**
 * A reducer's shuffle, for {@code mapreduce.job.reduce.shuffle.consumer.plugin.class}. It fetches from each
 * {@link YonderShuffleHandler} over Yonder, and leaves scheduling, retries and merging to Hadoop's own classes.
 *
 * @param <K> the type of the maps' keys
 * @param <V> the type of their values
 */
public final class YonderShuffle<K, V> implements ShuffleConsumerPlugin<K, V> {
  /** The most events that all of a job's reducers ask their application master for at once. */
  private static final int EVENTS_OF_ALL = 3_000_000;
  private static final int MOST_EVENT_FAILURES = 10;

  private final AtomicReference<Throwable> failure = new AtomicReference<>();
  private Context<K, V> context;
  private ShuffleSchedulerImpl<K, V> scheduler;

  @Override
  public void init(Context<K, V> given) {
    context = given;
  }

  @Override
  public RawKeyValueIterator run() throws IOException, InterruptedException {
    // In a local or an uber job the maps ran in this process, and there is nothing to carry.
    if (context.getLocalMapFiles() != null) {
      ShuffleConsumerPlugin<K, V> stock = new Shuffle<>();
      stock.init(context);
      return stock.run();
    }
    // Loading the library takes a while, and so does making Hadoop's metrics.
    CompletableFuture<Client> attaching = CompletableFuture.supplyAsync(
        () -> Settings.attach(context.getJobConf(), Duration.ofSeconds(10)), work -> thread(work).start());
    MergeManager<K, V> merger;
    try {
      merger = newMerger();
      ShuffleClientMetrics metrics = ShuffleClientMetrics.create(context.getReduceId(), context.getJobConf());
      copy(attaching.get(), merger, metrics);
    } catch (ExecutionException cause) {
      throw new IOException("the shuffle cannot use Yonder: " + cause.getCause().getMessage(), cause.getCause());
    } finally {
      attaching.thenAccept(Client::close);
    }
    context.getCopyPhase().complete();
    context.getStatus().setPhase(TaskStatus.Phase.SORT);
    context.getReduceTask().statusUpdate(context.getUmbilical());
    RawKeyValueIterator merged = null;
    try {
      merged = merger.close();
    } catch (Throwable cause) {
      fail(cause);
    }
    check();
    return merged;
  }

  private MergeManager<K, V> newMerger() {
    return new MergeManagerImpl<>(context.getReduceId(), context.getJobConf(), context.getLocalFS(),
        context.getLocalDirAllocator(), context.getReporter(), context.getCodec(), context.getCombinerClass(),
        context.getCombineCollector(), context.getSpilledRecordsCounter(), context.getReduceCombineInputCounter(),
        context.getMergedMapOutputsCounter(), this::fail, context.getMergePhase(), context.getMapOutputFile());
  }

  private static Thread thread(Runnable work) {
    Thread thread = new Thread(work, "yonder-fetcher");
    thread.setDaemon(true);
    return thread;
  }

  private void copy(Client client, MergeManager<K, V> merger, ShuffleClientMetrics metrics)
      throws IOException, InterruptedException {
    scheduler = new ShuffleSchedulerImpl<>(context.getJobConf(), context.getStatus(), context.getReduceId(), this::fail,
        context.getCopyPhase(), context.getShuffledMapsCounter(), context.getReduceShuffleBytes(),
        context.getFailedShuffleCounter());
    ExecutorService threads = Executors.newCachedThreadPool(YonderShuffle::thread);
    try {
      start(threads, this::followMaps);
      for (int number = context.getJobConf().getInt(MRJobConfig.SHUFFLE_PARALLEL_COPIES, 5); number > 0; number--) {
        start(threads, new Fetcher<>(number, client, context, scheduler, merger, metrics));
      }
      while (!scheduler.waitUntilDone(1000)) {
        context.getReporter().progress();
        check();
      }
    } finally {
      threads.shutdownNow();
      threads.awaitTermination(5, TimeUnit.SECONDS);
      scheduler.close();
    }
  }

  private void start(ExecutorService threads, Callable<Void> work) {
    threads.execute(() -> {
      try {
        work.call();
      } catch (Throwable cause) {
        if (!threads.isShutdown()) {
          fail(cause);
        }
      }
    });
  }

  /** Tells the scheduler of each map that has ended, or whose output has been given up. */
  private Void followMaps() throws IOException, InterruptedException {
    TaskAttemptID reduce = TaskAttemptID.downgrade(context.getReduceId());
    int most = Math.max(100, Math.min(10_000, EVENTS_OF_ALL / context.getJobConf().getNumReduceTasks()));
    for (int seen = 0, failures = 0;;) {
      try {
        TaskCompletionEvent[] events = context.getUmbilical()
            .getMapCompletionEvents(JobID.downgrade(reduce.getJobID()), seen, most, reduce)
            .getMapTaskCompletionEvents();
        for (TaskCompletionEvent event : events) {
          scheduler.resolve(event);
        }
        seen += events.length;
        failures = 0;
        Thread.sleep(events.length == most ? 0 : 1000);
      } catch (IOException cause) {
        if (++failures == MOST_EVENT_FAILURES) {
          throw cause;
        }
        Thread.sleep(5000);
      }
    }
  }

  private void fail(Throwable cause) {
    failure.compareAndSet(null, cause);
  }

  private void check() throws IOException {
    if (failure.get() != null) {
      throw new IOException("the shuffle has failed: " + failure.get(), failure.get());
    }
  }

  @Override
  public void close() {
    // Everything has ended by the time that run returns.
  }
}
