package yonder.hadoop;

import java.io.BufferedOutputStream;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.file.Files;
import java.nio.file.NoSuchFileException;
import java.nio.file.Path;
import java.util.List;
import java.util.Random;
import javax.crypto.SecretKey;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.FSDataOutputStream;
import org.apache.hadoop.io.BytesWritable;
import org.apache.hadoop.io.IntWritable;
import org.apache.hadoop.io.Text;
import org.apache.hadoop.io.compress.CompressionCodec;
import org.apache.hadoop.mapred.IFile;
import org.apache.hadoop.mapred.IndexRecord;
import org.apache.hadoop.mapred.JobConf;
import org.apache.hadoop.mapred.ShuffleHandler;
import org.apache.hadoop.mapred.SpillRecord;
import org.apache.hadoop.mapred.TaskAttemptID;
import org.apache.hadoop.mapreduce.CryptoUtils;
import org.apache.hadoop.mapreduce.TaskType;
import org.apache.hadoop.mapreduce.security.token.JobTokenSecretManager;
import org.apache.hadoop.security.token.Token;
import org.apache.hadoop.yarn.api.records.ApplicationId;
import org.apache.hadoop.yarn.server.api.ApplicationInitializationContext;
import org.apache.hadoop.yarn.server.api.AuxiliaryLocalPathHandler;
import yonder.Child;

/** The shuffle service and the disk of a node manager that has run one job's maps, with no YARN around them. */
final class Host implements AutoCloseable, AuxiliaryLocalPathHandler {
  static final ApplicationId APPLICATION = ApplicationId.newInstance(1234, 1);
  static final String USER = System.getProperty("user.name");
  static final byte[] PASSWORD = "the job's own".getBytes();
  static final SecretKey KEY = JobTokenSecretManager.createSecretKey(PASSWORD);
  static final int VALUE_LENGTH = 1000;

  final YonderShuffleHandler handler = new YonderShuffleHandler();
  final int port;
  private final Path disk;

  /** A port of 0 is any. It recovers what an earlier host has left on the disk. */
  Host(Path cluster, String node, Path disk, int port) throws IOException {
    this.disk = disk;
    Configuration conf = new Configuration();
    conf.set(Settings.DIR, cluster.toString());
    conf.set(Settings.VIA, node);
    conf.setInt(ShuffleHandler.SHUFFLE_PORT_CONFIG_KEY, port);
    handler.setAuxiliaryLocalPathHandler(this);
    handler.setRecoveryPath(new org.apache.hadoop.fs.Path(Files.createDirectories(disk.resolve("state")).toString()));
    handler.init(conf);
    handler.start();
    this.port = ShuffleHandler.deserializeMetaData(handler.getMetaData());
  }

  /** Another process's host. Its arguments are the cluster's folder and the disk. */
  public static void main(String[] arguments) throws IOException {
    try (Host host = new Host(Path.of(arguments[0]), "n2", Path.of(arguments[1]), 0).withJob()) {
      Child.announce(host.port);
    }
    System.exit(0);
  }

  Host withJob() throws IOException {
    ByteBuffer token = ShuffleHandler.serializeServiceData(new Token<>(new byte[1], PASSWORD, new Text(), new Text()));
    handler.initializeApplication(new ApplicationInitializationContext(USER, APPLICATION, token));
    return this;
  }

  static TaskAttemptID attempt(TaskType type, int task, int attempt) {
    return new TaskAttemptID("" + APPLICATION.getClusterTimestamp(), APPLICATION.getId(), type, task, attempt);
  }

  static Path output(Path disk, TaskAttemptID map) {
    return disk.resolve("usercache/" + USER + "/appcache/" + APPLICATION + "/output/" + map + "/file.out");
  }

  /** The value that every map gives a key. */
  static byte[] value(int key) {
    byte[] value = new byte[VALUE_LENGTH];
    new Random(key).nextBytes(value);
    return value;
  }

  /** Writes a map's output as a task does, with the keys from 0 up to a count for each reducer. */
  static void write(Path disk, JobConf conf, TaskAttemptID map, int... counts) throws IOException {
    Path data = output(disk, map);
    Files.createDirectories(data.getParent());
    SpillRecord index = new SpillRecord(counts.length);
    CompressionCodec codec = Reduce.codec(conf);
    int padding = CryptoUtils.cryptoPadding(conf);
    try (FSDataOutputStream file =
        new FSDataOutputStream(new BufferedOutputStream(Files.newOutputStream(data)), null)) {
      for (int reduce = 0; reduce < counts.length; reduce++) {
        long start = file.getPos();
        IFile.Writer<IntWritable, BytesWritable> part = new IFile.Writer<>(conf,
            CryptoUtils.wrapIfNecessary(conf, file, false), IntWritable.class, BytesWritable.class, codec, null);
        for (int key = 0; key < counts[reduce]; key++) {
          part.append(new IntWritable(key), new BytesWritable(value(key)));
        }
        part.close();
        index.putIndex(new IndexRecord(start, part.getRawLength() + padding, part.getCompressedLength() + padding),
            reduce);
      }
    }
    index.writeToFile(new org.apache.hadoop.fs.Path(data + ".index"), conf);
  }

  @Override
  public org.apache.hadoop.fs.Path getLocalPathForRead(String path) throws IOException {
    if (!Files.exists(disk.resolve(path))) {
      throw new NoSuchFileException(path);
    }
    return new org.apache.hadoop.fs.Path(disk.resolve(path).toString());
  }

  @Override
  public Iterable<org.apache.hadoop.fs.Path> getAllLocalPathsForRead(String path) throws IOException {
    return List.of(getLocalPathForRead(path));
  }

  @Override
  public org.apache.hadoop.fs.Path getLocalPathForWrite(String path) {
    throw new UnsupportedOperationException();
  }

  @Override
  public org.apache.hadoop.fs.Path getLocalPathForWrite(String path, long size) {
    throw new UnsupportedOperationException();
  }

  @Override
  public void close() {
    handler.stop();
  }
}
