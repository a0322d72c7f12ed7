package yonder.hadoop;

import java.io.IOException;
import java.io.InputStream;
import java.io.UncheckedIOException;
import java.net.ConnectException;
import java.nio.ByteBuffer;
import java.time.Duration;
import java.util.ArrayDeque;
import java.util.Deque;
import java.util.List;
import java.util.concurrent.Callable;
import java.util.concurrent.ConcurrentLinkedDeque;
import org.apache.hadoop.mapred.JobConf;
import org.apache.hadoop.mapred.ShuffleConsumerPlugin;
import org.apache.hadoop.mapreduce.CryptoUtils;
import org.apache.hadoop.mapreduce.MRJobConfig;
import org.apache.hadoop.mapreduce.TaskAttemptID;
import org.apache.hadoop.mapreduce.security.IntermediateEncryptedStream;
import org.apache.hadoop.mapreduce.task.reduce.MapHost;
import org.apache.hadoop.mapreduce.task.reduce.MapOutput;
import org.apache.hadoop.mapreduce.task.reduce.MergeManager;
import org.apache.hadoop.mapreduce.task.reduce.ShuffleClientMetrics;
import org.apache.hadoop.mapreduce.task.reduce.ShuffleSchedulerImpl;
import org.apache.hadoop.util.Time;
import org.apache.hadoop.yarn.conf.YarnConfiguration;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;
import yonder.Client;
import yonder.Target;
import yonder.YonderException;

/** Takes hosts from Hadoop's scheduler, and copies their maps' output into its merger. */
final class Fetcher<K, V> implements Callable<Void> {
  private static final Logger LOG = LoggerFactory.getLogger(Fetcher.class);
  private static final int STOCK_TIMEOUT_MILLIS = 180_000;

  private final int number;
  private final Client client;
  private final ShuffleConsumerPlugin.Context<K, V> context;
  private final JobConf conf;
  private final ShuffleSchedulerImpl<K, V> scheduler;
  private final MergeManager<K, V> merger;
  private final ShuffleClientMetrics metrics;
  private final Deque<ByteBuffer> spares = new ConcurrentLinkedDeque<>();

  Fetcher(int number, Client client, ShuffleConsumerPlugin.Context<K, V> context, ShuffleSchedulerImpl<K, V> scheduler,
      MergeManager<K, V> merger, ShuffleClientMetrics metrics) {
    this.number = number;
    this.client = client;
    this.context = context;
    this.conf = context.getJobConf();
    this.scheduler = scheduler;
    this.merger = merger;
    this.metrics = metrics;
  }

  /** Ends only by an interrupt, or by a failure that is this reducer's own. */
  @Override
  public Void call() throws InterruptedException {
    for (;;) {
      merger.waitForResource();
      MapHost host = scheduler.getHost();
      Deque<TaskAttemptID> maps = new ArrayDeque<>(scheduler.getMapsForHost(host));
      metrics.threadBusy();
      try {
        copyPatiently(host, maps);
      } finally {
        maps.forEach(map -> scheduler.putBackKnownMapOutput(host, map));
        scheduler.freeHost(host);
        metrics.threadFree();
      }
    }
  }

  /** A node manager that keeps its output through a restart is given the time for one, as by the stock shuffle. */
  private void copyPatiently(MapHost host, Deque<TaskAttemptID> maps) throws InterruptedException {
    boolean retries = conf.getBoolean(MRJobConfig.SHUFFLE_FETCH_RETRY_ENABLED,
        conf.getBoolean(YarnConfiguration.NM_RECOVERY_ENABLED, YarnConfiguration.DEFAULT_NM_RECOVERY_ENABLED));
    long patience = retries ? conf.getInt(MRJobConfig.SHUFFLE_FETCH_RETRY_TIMEOUT_MS, STOCK_TIMEOUT_MILLIS) : 0;
    for (long deadline = 0; !maps.isEmpty();) {
      try {
        copyAll(host, maps);
        return;
      } catch (IOException failure) {
        if (Thread.interrupted()) {
          throw new InterruptedException();
        }
        // This throws if it is the reducer that has lost its daemon, for which no map should run again.
        client.limits(client.tenant());
        deadline = deadline == 0 ? Time.monotonicNow() + patience : deadline;
        if (Time.monotonicNow() >= deadline || isRefusal(failure)) {
          report(host, maps, failure);
          return;
        }
        Thread.sleep(conf.getInt(MRJobConfig.SHUFFLE_FETCH_RETRY_INTERVAL_MS,
            MRJobConfig.DEFAULT_SHUFFLE_FETCH_RETRY_INTERVAL_MS));
      }
    }
  }

  /** A call that a stopping service drops has the same kind, but was not refused on purpose. */
  private static boolean isRefusal(IOException failure) {
    return failure.getCause() instanceof YonderException cause && cause.kind() == YonderException.Kind.REFUSED
        && !cause.mayHaveHappened();
  }

  /** The scheduler tells the application master, which runs a map again once it has heard enough. */
  private void report(MapHost host, Deque<TaskAttemptID> maps, IOException failure) {
    boolean isUnreachable = failure instanceof ConnectException;
    List<TaskAttemptID> failed = isUnreachable ? List.copyOf(maps) : List.of(maps.element());
    LOG.warn("Cannot fetch {} from {}", failed, host, failure);
    context.getReporter().incrCounter("Shuffle Errors", isUnreachable ? "CONNECTION" : "IO_ERROR", 1);
    metrics.failedFetch();
    scheduler.hostFailed(host.getHostName());
    failed.forEach(map -> scheduler.copyFailed(map, host, !isUnreachable, isUnreachable));
  }

  /** Removes each map that it has copied, and stops early if the merger has no room. */
  private void copyAll(MapHost host, Deque<TaskAttemptID> maps) throws IOException {
    try (Target target = connect(host)) {
      PartStream.Source source =
          new PartStream.Source(client, target, context.getReduceTask().getShuffleSecret(), spares);
      while (!maps.isEmpty() && copy(source, host, maps.element())) {
        maps.remove();
      }
    }
  }

  private Target connect(MapHost host) throws IOException {
    String tenant = conf.getTrimmed(Settings.TENANT, client.tenant());
    int timeout = conf.getInt(MRJobConfig.SHUFFLE_READ_TIMEOUT, STOCK_TIMEOUT_MILLIS);
    try {
      return client.connect(tenant + "/" + Settings.serviceName(host.getHostName()))
          .withTimeout(timeout > 0 ? Duration.ofMillis(timeout) : Duration.ofSeconds(Long.MAX_VALUE));
    } catch (YonderException failure) {
      throw (IOException) new ConnectException(failure.getMessage() + "; the node manager must run "
          + "yonder.hadoop.YonderShuffleHandler, as the tenant that " + Settings.TENANT + " names").initCause(failure);
    }
  }

  private boolean copy(PartStream.Source source, MapHost host, TaskAttemptID map) throws IOException {
    long start = Time.monotonicNow();
    try (PartStream part = new PartStream(source, map, context.getReduceId().getTaskID().getId())) {
      long length = part.length() - CryptoUtils.cryptoPadding(conf);
      long rawLength = part.rawLength() - CryptoUtils.cryptoPadding(conf);
      MapOutput<K, V> output = reserve(map, rawLength);
      if (output == null) {
        return false;
      }
      try {
        InputStream plain = IntermediateEncryptedStream.wrapIfNecessary(conf, part, part.length(), null);
        output.shuffle(host, plain, length, rawLength, metrics, context.getReporter());
      } catch (YonderException own) {
        output.abort();
        throw own;
      } catch (IOException | RuntimeException | InternalError failure) {
        // Decompressors throw all of these on damaged data.
        output.abort();
        throw failure instanceof IOException plain ? plain : new IOException(failure);
      }
      scheduler.copySucceeded(map, host, length, start, Time.monotonicNow(), output);
      metrics.successFetch();
      context.getReporter().incrCounter("Yonder", "SHUFFLE_BYTES", length);
      return true;
    }
  }

  /** A failure here is not the host's, so it ends the reducer. */
  private MapOutput<K, V> reserve(TaskAttemptID map, long rawLength) {
    try {
      return merger.reserve(map, rawLength, number);
    } catch (IOException own) {
      throw new UncheckedIOException(own);
    }
  }
}
