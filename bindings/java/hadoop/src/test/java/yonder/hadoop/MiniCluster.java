package yonder.hadoop;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;
import static yonder.Checks.PATIENCE;
import static yonder.Checks.eventually;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import java.util.logging.Level;
import java.util.logging.Logger;
import java.util.stream.Stream;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.mapred.JobConf;
import org.apache.hadoop.mapreduce.jobhistory.JobHistoryParser;
import org.apache.hadoop.util.Tool;
import org.apache.hadoop.util.ToolRunner;
import org.apache.hadoop.yarn.conf.YarnConfiguration;
import org.apache.hadoop.yarn.server.MiniYARNCluster;

/** YARN with two node managers, whose containers are processes. It logs to {@code target/hadoop.log}. */
final class MiniCluster implements AutoCloseable {
  /** YARN's web pages log here as they start. */
  private static final Logger CONSOLE = Logger.getLogger("");

  final MiniYARNCluster yarn = new MiniYARNCluster("yarn", 2, 1, 1);
  private final Path folder;

  MiniCluster(Path folder, Map<String, String> settings) throws Exception {
    this.folder = folder;
    CONSOLE.setLevel(Level.SEVERE);
    Configuration conf = new YarnConfiguration();
    conf.addResource("mini-cluster.xml");
    conf.set("test.folder", folder.toString());
    // There is no history server to ask. A file cannot give an empty value.
    conf.set("mapreduce.jobhistory.address", "");
    settings.forEach(conf::set);
    yarn.init(conf);
    yarn.start();
    assertTrue(yarn.waitForNodeManagersToConnect(PATIENCE.toMillis()));
  }

  /** Runs one job as its command line would, and returns its history. */
  JobHistoryParser.JobInfo run(Tool tool, Object... arguments) throws Exception {
    List<Path> earlier = histories();
    String[] words = Stream.of(arguments).map(Object::toString).toArray(String[]::new);
    assertEquals(0, ToolRunner.run(new JobConf(yarn.getConfig()), tool, words), "see target/hadoop.log");
    eventually("its history is written", () -> histories().size() > earlier.size());
    Path history = histories().stream().filter(file -> !earlier.contains(file)).findAny().orElseThrow();
    return new JobHistoryParser(FileSystem.getLocal(yarn.getConfig()), history.toString()).parse();
  }

  private List<Path> histories() throws IOException {
    try (Stream<Path> files = Files.list(Files.createDirectories(folder.resolve("history").resolve(Host.USER)))) {
      return files.filter(file -> file.toString().endsWith(".jhist")).toList();
    }
  }

  /** No container outlives its node manager. */
  @Override
  public void close() {
    List<ProcessHandle> containers = ProcessHandle.current().descendants()
        .filter(process -> process.info().command().orElse("").endsWith("/java")).toList();
    containers.forEach(ProcessHandle::destroyForcibly);
    yarn.stop();
  }
}
