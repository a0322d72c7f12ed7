package yonder.hadoop;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.io.IOException;
import java.lang.reflect.Proxy;
import java.nio.ByteBuffer;
import java.nio.file.Path;
import java.util.List;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.function.Function;
import java.util.stream.IntStream;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.LocalDirAllocator;
import org.apache.hadoop.io.BytesWritable;
import org.apache.hadoop.io.IntWritable;
import org.apache.hadoop.io.compress.CompressionCodec;
import org.apache.hadoop.io.compress.DefaultCodec;
import org.apache.hadoop.mapred.Counters;
import org.apache.hadoop.mapred.JobConf;
import org.apache.hadoop.mapred.MROutputFiles;
import org.apache.hadoop.mapred.MapTaskCompletionEventsUpdate;
import org.apache.hadoop.mapred.RawKeyValueIterator;
import org.apache.hadoop.mapred.ReduceTask;
import org.apache.hadoop.mapred.Reporter;
import org.apache.hadoop.mapred.ShuffleConsumerPlugin;
import org.apache.hadoop.mapred.TaskAttemptID;
import org.apache.hadoop.mapred.TaskCompletionEvent;
import org.apache.hadoop.mapred.TaskStatus;
import org.apache.hadoop.mapred.TaskUmbilicalProtocol;
import org.apache.hadoop.mapreduce.MRConfig;
import org.apache.hadoop.mapreduce.TaskType;
import org.apache.hadoop.util.Progress;
import org.apache.hadoop.util.ReflectionUtils;

/** What a reduce task and its application master give a shuffle consumer, with no YARN around them. */
final class Reduce {
  /** The maps that the master has been told could not be fetched. */
  final BlockingQueue<TaskAttemptID> failedFetches = new LinkedBlockingQueue<>();
  final Counters counters = new Counters();
  /** Runs when all has been copied, before the last merge. */
  Runnable onCopied = () -> { };
  final ReduceTask task = new ReduceTask() {
    @Override
    public void statusUpdate(TaskUmbilicalProtocol umbilical) {
      onCopied.run();
    }
  };

  private final List<TaskCompletionEvent> events = new CopyOnWriteArrayList<>();
  private final JobConf conf;
  private final TaskAttemptID id;

  Reduce(JobConf conf, int number) {
    this.conf = conf;
    id = Host.attempt(TaskType.REDUCE, number, 0);
    task.setShuffleSecret(Host.KEY);
  }

  static JobConf job(Path cluster, Path scratch, int maps) {
    JobConf conf = new JobConf();
    conf.set(Settings.DIR, cluster.toString());
    conf.set(Settings.VIA, "n1");
    conf.set(MRConfig.LOCAL_DIR, scratch.toString());
    conf.setNumMapTasks(maps);
    conf.setMapOutputKeyClass(IntWritable.class);
    conf.setMapOutputValueClass(BytesWritable.class);
    return conf;
  }

  static CompressionCodec codec(JobConf conf) {
    return conf.getCompressMapOutput() ? ReflectionUtils.newInstance(DefaultCodec.class, conf) : null;
  }

  void announce(TaskAttemptID map, TaskCompletionEvent.Status status, int port) {
    events.add(new TaskCompletionEvent(events.size(), map, 0, true, status, "http://localhost:" + port));
  }

  void announce(TaskAttemptID map, int port) {
    announce(map, TaskCompletionEvent.Status.SUCCEEDED, port);
  }

  RawKeyValueIterator run(ShuffleConsumerPlugin<Object, Object> shuffle) throws IOException, InterruptedException {
    shuffle.init(context());
    return shuffle.run();
  }

  ShuffleConsumerPlugin.Context<Object, Object> context() throws IOException {
    TaskStatus status = new TaskStatus() {
      @Override
      public boolean getIsMap() {
        return false;
      }

      @Override
      public void addFetchFailedMap(TaskAttemptID map) {
        failedFetches.add(map);
      }
    };
    TaskUmbilicalProtocol master = standIn(TaskUmbilicalProtocol.class, arguments -> new MapTaskCompletionEventsUpdate(
        events.stream().skip((int) arguments[1]).toArray(TaskCompletionEvent[]::new), false));
    MROutputFiles files = new MROutputFiles();
    files.setConf(conf);
    Function<String, Counters.Counter> counter = name -> counters.findCounter("task", name);
    return new ShuffleConsumerPlugin.Context<>(id, conf, FileSystem.getLocal(conf), master,
        new LocalDirAllocator(MRConfig.LOCAL_DIR), standIn(Reporter.class, this::count), codec(conf), null, null,
        counter.apply("spilled"), counter.apply("combined"), counter.apply("maps"), counter.apply("bytes"),
        counter.apply("failed"), counter.apply("merged"), status, new Progress(), new Progress(), task, files, null);
  }

  /** A reporter's calls that name a counter. */
  private Object count(Object[] arguments) {
    if (arguments == null || arguments.length < 2) {
      return null;
    }
    Counters.Counter counter = counters.findCounter((String) arguments[0], (String) arguments[1]);
    counter.increment(arguments.length == 3 ? (long) arguments[2] : 0);
    return counter;
  }

  private static <T> T standIn(Class<T> type, Function<Object[], Object> answer) {
    return type.cast(Proxy.newProxyInstance(type.getClassLoader(), new Class<?>[] {type},
        (self, method, arguments) -> answer.apply(arguments)));
  }

  /** Checks the merge of maps that each gave the keys up to a count. */
  static void assertMerged(RawKeyValueIterator records, int... counts) throws IOException {
    for (int key = 0; key < IntStream.of(counts).max().orElse(0); key++) {
      ByteBuffer expected = ByteBuffer.wrap(Host.value(key));
      for (int count : counts) {
        if (key < count) {
          assertTrue(records.next());
          assertEquals(key, records.getKey().readInt());
          assertEquals(Host.VALUE_LENGTH, records.getValue().readInt());
          assertEquals(expected,
              ByteBuffer.wrap(records.getValue().getData(), records.getValue().getPosition(), Host.VALUE_LENGTH));
        }
      }
    }
    assertFalse(records.next());
  }
}
