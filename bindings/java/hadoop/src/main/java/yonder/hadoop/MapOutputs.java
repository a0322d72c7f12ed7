package yonder.hadoop;

import java.io.EOFException;
import java.io.File;
import java.io.IOException;
import java.io.RandomAccessFile;
import java.nio.ByteBuffer;
import java.util.Iterator;
import java.util.LinkedHashMap;
import java.util.Map;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.io.SecureIOUtils;
import org.apache.hadoop.mapred.IndexRecord;
import org.apache.hadoop.mapred.JobConf;
import org.apache.hadoop.mapred.MapTask;
import org.apache.hadoop.mapred.SpillRecord;
import org.apache.hadoop.mapreduce.TaskAttemptID;
import org.apache.hadoop.yarn.server.api.AuxiliaryLocalPathHandler;

/** The files that maps have left on this node manager's disks. With security on, they must be the job's user's. */
final class MapOutputs {
  private record Output(File data, SpillRecord index) {
    long footprint() {
      return 512 + (long) index.size() * MapTask.MAP_OUTPUT_INDEX_RECORD_LENGTH;
    }
  }

  private static final long MOST_CACHED_BYTES = 10 << 20;

  private final JobConf conf;
  private final AuxiliaryLocalPathHandler disks;
  /** The least recently used comes first. */
  private final Map<TaskAttemptID, Output> cache = new LinkedHashMap<>(16, 0.75f, true);
  private long cachedBytes;

  MapOutputs(JobConf conf, AuxiliaryLocalPathHandler disks) {
    this.conf = conf;
    this.disks = disks;
  }

  /** Reads a piece into the start of a buffer. */
  Fetch.Piece read(Jobs.Job job, Fetch fetch, ByteBuffer buffer) throws IOException {
    Output output = find(job, fetch.map());
    if (fetch.reduce() < 0 || fetch.reduce() >= output.index.size()) {
      throw new IOException(fetch.map() + " has no part for the reducer " + fetch.reduce());
    }
    IndexRecord part = output.index.getIndex(fetch.reduce());
    if (fetch.offset() < 0 || fetch.offset() > part.partLength) {
      throw new IOException("the offset " + fetch.offset() + " is outside a part of " + part.partLength + " bytes");
    }
    ByteBuffer bytes = buffer.slice(0, (int) Math.min(Fetch.PIECE, part.partLength - fetch.offset()));
    try (RandomAccessFile file = SecureIOUtils.openForRandomRead(output.data, "r", job.user(), null)) {
      while (bytes.hasRemaining()) {
        if (file.getChannel().read(bytes, part.startOffset + fetch.offset() + bytes.position()) < 0) {
          throw new EOFException(output.data + " is shorter than its index says");
        }
      }
    }
    return new Fetch.Piece(part.partLength, part.rawLength, bytes.flip());
  }

  private Output find(Jobs.Job job, TaskAttemptID map) throws IOException {
    synchronized (cache) {
      Output known = cache.get(map);
      if (known != null) {
        return known;
      }
    }
    String data = "usercache/" + job.user() + "/appcache/" + job.application() + "/output/" + map + "/file.out";
    Path index = disks.getLocalPathForRead(data + ".index");
    Output output = new Output(new File(disks.getLocalPathForRead(data).toUri().getPath()),
        new SpillRecord(index, conf, job.user()));
    remember(map, output);
    return output;
  }

  private void remember(TaskAttemptID map, Output output) {
    synchronized (cache) {
      cachedBytes += cache.putIfAbsent(map, output) == null ? output.footprint() : 0;
      for (Iterator<Output> oldest = cache.values().iterator(); cachedBytes > MOST_CACHED_BYTES; oldest.remove()) {
        cachedBytes -= oldest.next().footprint();
      }
    }
  }
}
