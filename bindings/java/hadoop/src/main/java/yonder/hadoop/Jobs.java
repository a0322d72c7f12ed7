package yonder.hadoop;

import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.file.DirectoryStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import javax.crypto.SecretKey;
import org.apache.hadoop.io.DataInputByteBuffer;
import org.apache.hadoop.mapreduce.JobID;
import org.apache.hadoop.mapreduce.security.token.JobTokenIdentifier;
import org.apache.hadoop.mapreduce.security.token.JobTokenSecretManager;
import org.apache.hadoop.security.token.Token;
import org.apache.hadoop.yarn.api.records.ApplicationId;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** The jobs that have run here and not yet ended. The stock shuffle keeps the same, but shows it to nobody. */
final class Jobs {
  /** A job's owner and key. */
  record Job(ApplicationId application, String user, SecretKey key) {}

  private static final Logger LOG = LoggerFactory.getLogger(Jobs.class);

  /** By the text of their ids: Hadoop has two classes of those, which are never equal. */
  private final Map<String, Job> jobs = new ConcurrentHashMap<>();
  /** It has a file for each job if the node manager recovers from restarts, and is otherwise null. */
  private volatile Path folder;

  /** Loads the jobs that a folder has, and keeps them there from now on. */
  void keepIn(Path place) throws IOException {
    folder = Files.createDirectories(place);
    try (DirectoryStream<Path> files = Files.newDirectoryStream(folder)) {
      for (Path file : files) {
        try {
          load(file);
        } catch (IOException | RuntimeException failure) {
          LOG.warn("Cannot recover the job in {}, so its maps will run again", file, failure);
        }
      }
    }
  }

  private void load(Path file) throws IOException {
    String name = file.getFileName().toString();
    if (name.startsWith(JobFile.UNFINISHED)) {
      Files.delete(file);
      return;
    }
    JobFile job = JobFile.read(file);
    put(ApplicationId.fromString(name), job.user(), job.password());
  }

  void add(ApplicationId application, String user, ByteBuffer serviceData) throws IOException {
    DataInputByteBuffer in = new DataInputByteBuffer();
    in.reset(serviceData.duplicate());
    Token<JobTokenIdentifier> token = new Token<>();
    token.readFields(in);
    put(application, user, token.getPassword());
    if (folder != null) {
      new JobFile(user, token.getPassword()).write(folder.resolve(application.toString()));
    }
  }

  private void put(ApplicationId application, String user, byte[] password) {
    jobs.put(idOf(application), new Job(application, user, JobTokenSecretManager.createSecretKey(password)));
  }

  void remove(ApplicationId application) throws IOException {
    jobs.remove(idOf(application));
    if (folder != null) {
      Files.deleteIfExists(folder.resolve(application.toString()));
    }
  }

  Job get(JobID id) throws IOException {
    Job job = jobs.get(id.toString());
    if (job == null) {
      throw new IOException("the node manager has no token of " + id);
    }
    return job;
  }

  private static String idOf(ApplicationId application) {
    return new JobID(Long.toString(application.getClusterTimestamp()), application.getId()).toString();
  }
}
