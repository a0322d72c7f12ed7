package yonder.hadoop;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import org.apache.hadoop.mapreduce.JobID;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** The sample is as release 0.1.0 wrote it, and must never be written again. */
class JobFileTest {
  private static final Path SAMPLE = Path.of("src/test/samples/job-1");

  @TempDir
  Path folder;

  @Test
  void theSampleIsRecoveredAndWhatWasHalfWrittenIsDeleted() throws IOException {
    Files.copy(SAMPLE, folder.resolve(Host.APPLICATION.toString()));
    Path unfinished = Files.copy(SAMPLE, folder.resolve("new1.tmp"));
    Jobs jobs = new Jobs();
    jobs.keepIn(folder);
    assertEquals(new Jobs.Job(Host.APPLICATION, "hadoop", Host.KEY), jobs.get(new JobID("1234", 1)));
    assertFalse(Files.exists(unfinished));
    new JobFile("hadoop", Host.PASSWORD).write(unfinished);
    assertArrayEquals(Files.readAllBytes(SAMPLE), Files.readAllBytes(unfinished));
  }

  private String refusal(byte[] bytes) throws IOException {
    Path file = Files.write(folder.resolve("job"), bytes);
    return assertThrows(IOException.class, () -> JobFile.read(file)).getMessage();
  }

  @Test
  void everyChangedOrShortenedFileIsRefused() throws IOException {
    byte[] sample = Files.readAllBytes(SAMPLE);
    for (int index = 0; index < sample.length; index++) {
      refusal(Arrays.copyOf(sample, index));
      byte[] changed = sample.clone();
      changed[index]++;
      assertTrue(refusal(changed).contains(index < 10 ? "not a job's" : index == 10 ? "version 2" : "damaged"));
    }
  }
}
