package yonder.hadoop;

import static org.junit.jupiter.api.Assertions.assertEquals;

import java.io.IOException;
import java.nio.file.Path;
import java.util.List;
import java.util.stream.IntStream;
import org.apache.hadoop.mapred.JobConf;
import org.apache.hadoop.mapred.RawKeyValueIterator;
import org.apache.hadoop.mapred.ShuffleConsumerPlugin;
import org.apache.hadoop.mapreduce.MRJobConfig;
import org.apache.hadoop.mapreduce.TaskType;
import org.apache.hadoop.mapreduce.task.reduce.Shuffle;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.api.io.TempDir;
import yonder.Checks;
import yonder.Child;
import yonder.Cluster;
import yonder.Samples;

/**
 * The copy phase of reducers, beside the stock shuffle's. Each reducer is a fresh JVM, as in a job, and they run in
 * turn. The CPU is theirs during that phase, with all of the node manager's and the daemons'.
 */
class ShuffleBench {
  private static final int MAPS = 8;
  private static final int REDUCES = Integer.getInteger("reduces", 2);
  private static final long BYTES = Long.getLong("bytes", 1_000_000_000);
  private static final int ROUNDS = Integer.getInteger("rounds", 5);

  private record Cost(double seconds, double cpu) {}

  /** One reducer, which prints the nanoseconds and the CPU of its copy phase. */
  public static void main(String[] arguments) throws Exception {
    Path disk = Path.of(arguments[2]);
    JobConf conf = Reduce.job(Path.of(arguments[1]), disk.resolve("scratch"), MAPS);
    conf.setLong(MRJobConfig.REDUCE_MEMORY_TOTAL_BYTES, 2 * BYTES);
    conf.setFloat(MRJobConfig.REDUCE_INPUT_BUFFER_PERCENT, 1);
    Reduce reduce = new Reduce(conf, Integer.parseInt(arguments[4]));
    for (int task = 0; task < MAPS; task++) {
      reduce.announce(Host.attempt(TaskType.MAP, task, 0), Integer.parseInt(arguments[3]));
    }
    ShuffleConsumerPlugin.Context<Object, Object> context = reduce.context();
    long cpu = Checks.cpuNanos(ProcessHandle.current().pid());
    long start = System.nanoTime();
    reduce.onCopied = () -> System.out.println(
        (System.nanoTime() - start) + " " + (Checks.cpuNanos(ProcessHandle.current().pid()) - cpu));
    ShuffleConsumerPlugin<Object, Object> shuffle = arguments[0].equals("stock") ? new Shuffle<>()
        : new YonderShuffle<>();
    shuffle.init(context);
    long count = 0;
    for (RawKeyValueIterator records = shuffle.run(); records.next();) {
      count++;
    }
    System.out.println(count);
    System.exit(0);
  }

  private static Cost measure(String way, Cluster cluster, Path disk, String port, List<Long> servers, int count)
      throws IOException {
    long nanos = 0;
    long cpu = -servers.stream().mapToLong(Checks::cpuNanos).sum();
    for (int number = 0; number < REDUCES; number++) {
      try (Child reducer = Child.java(ShuffleBench.class, way, cluster.dir(), disk, port, number)) {
        String[] cost = reducer.readLine().split(" ");
        nanos += Long.parseLong(cost[0]);
        cpu += Long.parseLong(cost[1]);
        assertEquals(MAPS * count, Long.parseLong(reducer.readLine()));
      }
    }
    return new Cost(nanos / 1e9, (cpu + servers.stream().mapToLong(Checks::cpuNanos).sum()) / 1e9);
  }

  @Test
  @Timeout(3600)
  void run(@TempDir Path disk) throws IOException {
    int count = (int) (BYTES / MAPS / REDUCES / Host.VALUE_LENGTH);
    for (int task = 0; task < MAPS; task++) {
      Host.write(disk, new JobConf(), Host.attempt(TaskType.MAP, task, 0),
          IntStream.range(0, REDUCES).map(reduce -> count).toArray());
    }
    System.out.println("| link | seconds | stock | speed-up | CPU seconds | stock | saving |");
    for (String link : Cluster.links()) {
      try (Cluster cluster = new Cluster(link); Child host = Child.java(Host.class, cluster.dir(), disk)) {
        String port = host.readLine();
        List<Long> servers = List.of(host.handle().pid(), cluster.pid("n1"), cluster.pid("n2"));
        Samples.Pairs seconds = new Samples.Pairs();
        Samples.Pairs cpu = new Samples.Pairs();
        for (int round = 0; round < ROUNDS; round++) {
          Cost stock = measure("stock", cluster, disk, port, servers, count);
          Cost ours = measure("yonder", cluster, disk, port, servers, count);
          seconds.add(ours.seconds, stock.seconds);
          cpu.add(ours.cpu, stock.cpu);
        }
        System.out.println("| " + link + " | " + seconds + " | " + cpu + " |");
      }
    }
  }
}
