package yonder.hadoop;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.io.IOException;
import java.io.InputStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import java.util.stream.Stream;
import org.apache.hadoop.examples.terasort.TeraGen;
import org.apache.hadoop.examples.terasort.TeraSort;
import org.apache.hadoop.examples.terasort.TeraValidate;
import org.apache.hadoop.io.compress.CompressionInputStream;
import org.apache.hadoop.io.compress.Decompressor;
import org.apache.hadoop.io.compress.DefaultCodec;
import org.apache.hadoop.mapreduce.MRJobConfig;
import org.apache.hadoop.mapreduce.TaskCounter;
import org.apache.hadoop.mapreduce.jobhistory.JobHistoryParser;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.api.io.TempDir;
import yonder.Client;
import yonder.Cluster;

/** Hadoop's own TeraGen, TeraSort and TeraValidate, which meet Yonder only through configuration. */
class TeraSortTest {
  private static final int ROWS = 100_000;
  /** These jobs run within their application master, which saves starting processes. */
  private static final String SMALL = "-Dmapreduce.job.ubertask.enable=true";

  /** Kills the first reducer in the middle of its first fetch, and loses the first map's output with it. */
  public static final class Calamity extends DefaultCodec {
    @Override
    public CompressionInputStream createInputStream(InputStream in, Decompressor decompressor) throws IOException {
      if (getConf().get(MRJobConfig.TASK_ATTEMPT_ID).endsWith("_r_000000_0")) {
        for (int node = 0; node < 2; node++) {
          Path disk = Path.of(getConf().get("test.disk." + node));
          String map = getConf().get(MRJobConfig.TASK_ATTEMPT_ID).replace("_r_", "_m_");
          String application = getConf().get(MRJobConfig.ID).replace("job", "application");
          Files.deleteIfExists(
              disk.resolve(Path.of("usercache", Host.USER, "appcache", application, "output", map, "file.out")));
        }
        new ProcessBuilder("sh", "-c", "kill -KILL " + ProcessHandle.current().pid()).start().onExit().join();
      }
      return super.createInputStream(in, decompressor);
    }
  }

  private static long carried(Client client) {
    return client.tenants().stream().filter(tenant -> tenant.node().equals("n2"))
        .mapToLong(tenant -> tenant.traffic().bytesWritten()).sum();
  }

  private static List<String> failedAttempts(JobHistoryParser.JobInfo job) {
    return job.getAllTasks().values().stream().flatMap(task -> task.getAllTaskAttempts().values().stream())
        .filter(attempt -> attempt.getTaskStatus().equals("FAILED"))
        .map(attempt -> attempt.getAttemptId().toString().replaceAll(".*_(._)", "$1")).toList();
  }

  private static String disk(MiniCluster hadoop, int node) {
    String disk = hadoop.yarn.getNodeManager(node).getConfig().get("yarn.nodemanager.local-dirs");
    return "-Dtest.disk." + node + "=" + disk;
  }

  @Test
  @Timeout(900)
  void sortsThoughATaskIsKilledAndAnOutputLost(@TempDir Path folder) throws Exception {
    try (Cluster cluster = new Cluster("tcp"); Client client = cluster.attach("n1");
        MiniCluster hadoop = new MiniCluster(folder, Map.of(
            "yarn.nodemanager.aux-services.mapreduce_shuffle.class", "yonder.hadoop.YonderShuffleHandler",
            "mapreduce.job.reduce.shuffle.consumer.plugin.class", "yonder.hadoop.YonderShuffle",
            "yonder.dir", cluster.dir().toString(), "yonder.via", "n2"))) {
      Path rows = folder.resolve("rows");
      Path sorted = folder.resolve("sorted");
      JobHistoryParser.JobInfo made = hadoop.run(new TeraGen(), SMALL, "-Dmapreduce.job.maps=2", ROWS, rows);

      long before = carried(client);
      JobHistoryParser.JobInfo sort = hadoop.run(new TeraSort(), "-Dyonder.via=n1", "-Dmapreduce.job.reduces=2",
          "-Dmapreduce.job.reduce.slowstart.completedmaps=1", "-Dmapreduce.reduce.maxattempts=20",
          "-Dmapreduce.map.output.compress=true", "-Dmapreduce.map.output.compress.codec=" + Calamity.class.getName(),
          disk(hadoop, 0), disk(hadoop, 1), rows, sorted);
      assertTrue(failedAttempts(sort).containsAll(List.of("r_000000_0", "m_000000_0")), "" + failedAttempts(sort));
      assertEquals(ROWS, sort.getTotalCounters().findCounter(TaskCounter.REDUCE_INPUT_RECORDS).getValue());
      long shuffled = sort.getTotalCounters().findCounter(TaskCounter.REDUCE_SHUFFLE_BYTES).getValue();
      assertTrue(shuffled > ROWS * 10L, "only " + shuffled + " bytes were shuffled");
      assertEquals(shuffled, sort.getTotalCounters().findCounter("Yonder", "SHUFFLE_BYTES").getValue());
      assertTrue(carried(client) - before >= shuffled, "the node carried " + (carried(client) - before));

      hadoop.run(new TeraValidate(), SMALL, sorted, folder.resolve("report"));
      long checksum = made.getTotalCounters().findCounter(TeraGen.Counters.CHECKSUM).getValue();
      try (Stream<String> report = Files.lines(folder.resolve("report/part-r-00000"))) {
        assertEquals(List.of("checksum\t" + Long.toHexString(checksum)), report.toList());
      }
    }
  }
}
