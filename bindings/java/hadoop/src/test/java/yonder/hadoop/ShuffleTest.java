package yonder.hadoop;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;
import static yonder.Checks.PATIENCE;
import static yonder.Checks.assertFails;
import static yonder.Checks.eventually;
import static yonder.Checks.usage;

import java.io.IOException;
import java.io.RandomAccessFile;
import java.nio.ByteBuffer;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Random;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.Future;
import java.util.concurrent.FutureTask;
import java.util.concurrent.TimeUnit;
import javax.crypto.SecretKey;
import org.apache.hadoop.mapred.JobConf;
import org.apache.hadoop.mapred.RawKeyValueIterator;
import org.apache.hadoop.mapred.TaskAttemptID;
import org.apache.hadoop.mapred.TaskCompletionEvent;
import org.apache.hadoop.mapreduce.MRJobConfig;
import org.apache.hadoop.mapreduce.TaskType;
import org.apache.hadoop.mapreduce.security.TokenCache;
import org.apache.hadoop.mapreduce.security.token.JobTokenSecretManager;
import org.apache.hadoop.mapreduce.task.reduce.Shuffle;
import org.apache.hadoop.metrics2.lib.DefaultMetricsSystem;
import org.apache.hadoop.security.Credentials;
import org.apache.hadoop.security.UserGroupInformation;
import org.apache.hadoop.yarn.server.api.ApplicationTerminationContext;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;
import yonder.Child;
import yonder.Client;
import yonder.Cluster;
import yonder.Message;
import yonder.Request;
import yonder.Service;
import yonder.Target;
import yonder.YonderException;

/** The service and the consumer, on Hadoop's own files, scheduler and merger. {@link TeraSortTest} adds YARN. */
class ShuffleTest {
  private static final SecretKey WRONG_KEY = JobTokenSecretManager.createSecretKey("another job's".getBytes());
  private static final TaskAttemptID MAP = map(0, 0);
  /** No piece, part of one, and more than are asked for at once. */
  private static final int[] COUNTS = {0, 10, 3 * Fetch.PIECE / Host.VALUE_LENGTH};

  @TempDir
  Path disk;
  Cluster cluster;
  Client client;
  Host host;
  JobConf conf;
  Reduce reduce;

  private static TaskAttemptID map(int task, int attempt) {
    return Host.attempt(TaskType.MAP, task, attempt);
  }

  @BeforeEach
  void start() throws IOException {
    DefaultMetricsSystem.setMiniClusterMode(true);
    cluster = new Cluster(Cluster.links().get(0));
    client = cluster.attach("n1");
    host = new Host(cluster.dir(), "n2", disk, 0).withJob();
    conf = Reduce.job(cluster.dir(), disk.resolve("scratch"), COUNTS.length);
    conf.setLong(MRJobConfig.MAX_SHUFFLE_FETCH_RETRY_DELAY, 10);
    reduce = new Reduce(conf, 1);
  }

  @AfterEach
  void stop() throws IOException {
    host.close();
    client.close();
    cluster.close();
  }

  private void runMaps() throws IOException {
    for (int task = 0; task < COUNTS.length; task++) {
      Host.write(disk, conf, map(task, 0), 7, COUNTS[task], 7);
      reduce.announce(map(task, 0), host.port);
    }
  }

  private Future<RawKeyValueIterator> startShuffle() {
    FutureTask<RawKeyValueIterator> shuffle = new FutureTask<>(() -> reduce.run(new YonderShuffle<>()));
    new Thread(shuffle).start();
    return shuffle;
  }

  private TaskAttemptID nextFailedFetch() throws InterruptedException {
    return reduce.failedFetches.poll(PATIENCE.toSeconds(), TimeUnit.SECONDS);
  }

  private Target connect() {
    return client.connect(Settings.serviceName("localhost:" + host.port));
  }

  private String refusal(Message call) {
    return assertFails(YonderException.Kind.REFUSED,
        () -> connect().callInto(call, client.buffer(Fetch.MOST_REPLY)).join()).getMessage();
  }

  private void assertRefused(String reason, Fetch fetch) {
    String refusal = refusal(fetch.toCall(client.id(), Host.KEY));
    assertTrue(refusal.contains(reason), refusal);
  }

  @ParameterizedTest
  @ValueSource(strings = {"in memory", "on disk", "with little room", "compressed", "encrypted"})
  void everyRecordArrivesInOrder(String how) throws Exception {
    conf.setCompressMapOutput(how.equals("compressed"));
    conf.setBoolean(MRJobConfig.MR_ENCRYPTED_INTERMEDIATE_DATA, how.equals("encrypted"));
    Credentials credentials = new Credentials();
    TokenCache.setEncryptedSpillKey(new byte[16], credentials);
    UserGroupInformation.getCurrentUser().addCredentials(credentials);
    int[] counts = COUNTS;
    if (how.equals("on disk") || how.equals("with little room")) {
      conf.setLong(MRJobConfig.REDUCE_MEMORY_TOTAL_BYTES, 1 << 20);
    }
    if (how.equals("with little room")) {
      counts = new int[] {250, 250, 250, 250, 250, 250, 250, 250, 250, 250, 250, 250};
      conf.setNumMapTasks(counts.length);
    }
    for (int task = 0; task < counts.length; task++) {
      Host.write(disk, conf, map(task, 0), 7, counts[task], 7);
      reduce.announce(map(task, 0), host.port);
    }
    Reduce.assertMerged(reduce.run(new YonderShuffle<>()), counts);
    assertEquals(reduce.counters.findCounter("task", "bytes").getValue(),
        reduce.counters.findCounter("Yonder", "SHUFFLE_BYTES").getValue());
    assertEquals(List.of(), List.copyOf(reduce.failedFetches));
  }

  @Test
  void otherJobsStillShuffleOverHttp() throws Exception {
    runMaps();
    Reduce.assertMerged(reduce.run(new Shuffle<>()), COUNTS);
  }

  @ParameterizedTest
  @ValueSource(strings = {"missing", "cut short", "damaged", "on a dead host"})
  void aFailedFetchIsReportedAndTheNextAttemptIsUsed(String how) throws Exception {
    // A reducer that keeps failing gives up, so it is left to wait after the first time.
    conf.setLong(MRJobConfig.MAX_SHUFFLE_FETCH_RETRY_DELAY, 600_000);
    conf.setNumMapTasks(6);
    try (Host other = new Host(cluster.dir(), "n1", Files.createDirectory(disk.resolve("other")), 0).withJob()) {
      Host.write(disk, conf, MAP, 7, COUNTS[2]);
      reduce.announce(MAP, host.port);
      try (RandomAccessFile file = new RandomAccessFile(Host.output(disk, MAP).toFile(), "rw")) {
        switch (how) {
          case "missing" -> Files.delete(Host.output(disk, MAP));
          case "cut short" -> file.setLength(file.length() - 100);
          case "damaged" -> file.getChannel().write(ByteBuffer.allocate(100), 1 << 20);
          default -> host.close();
        }
      }
      Future<RawKeyValueIterator> shuffle = startShuffle();
      assertEquals(MAP, nextFailedFetch());
      reduce.announce(MAP, TaskCompletionEvent.Status.OBSOLETE, host.port);
      for (int task = 0; task < 6; task++) {
        Host.write(disk.resolve("other"), conf, map(task, 1), 7, 3);
        reduce.announce(map(task, 1), other.port);
      }
      Reduce.assertMerged(shuffle.get(), 3, 3, 3, 3, 3, 3);
    }
  }

  @Test
  void aReducerWithoutTheTokenGetsNothing() throws Exception {
    runMaps();
    reduce.task.setShuffleSecret(WRONG_KEY);
    assertThrows(ExecutionException.class, startShuffle()::get);
    assertEquals(MAP.getJobID(), nextFailedFetch().getJobID());
    assertEquals(0, reduce.counters.findCounter("task", "bytes").getValue());
  }

  @Test
  void onlyASignedFetchOfARunningJobIsAnswered() throws Exception {
    runMaps();
    Fetch fetch = new Fetch(MAP, 0, 0);
    Message call = fetch.toCall(client.id(), Host.KEY);
    connect().callInto(call, client.buffer(Fetch.MOST_REPLY)).join();
    assertTrue(refusal(fetch.toCall(client.id(), WRONG_KEY)).contains("not signed"));
    try (Client other = cluster.attach("n1")) {
      assertTrue(refusal(fetch.toCall(other.id(), Host.KEY)).contains("not signed"));
    }
    assertFails(YonderException.Kind.REFUSED, () -> connect().call(call));
    assertRefused("no part", new Fetch(MAP, 3, 0));
    assertRefused("no part", new Fetch(MAP, -1, 0));
    assertRefused("outside", new Fetch(MAP, 0, -1));
    assertRefused("outside", new Fetch(MAP, 0, 1 << 20));
    assertRefused("no token", new Fetch(new TaskAttemptID("../..", 1, TaskType.MAP, 0, 0), 0, 0));
    Random random = new Random(1);
    for (int round = 0; round < 20; round++) {
      byte[] bytes = new byte[1 + random.nextInt(60)];
      random.nextBytes(bytes);
      refusal(Message.of(ByteBuffer.wrap(bytes).put(0, (byte) (round % 2)), ByteBuffer.allocate(20)));
    }
    host.handler.stopApplication(new ApplicationTerminationContext(Host.APPLICATION));
    assertRefused("no token", fetch);
  }

  @Test
  void aServiceWithoutTheTokenIsNotBelieved() throws Exception {
    conf.setLong(MRJobConfig.MAX_SHUFFLE_FETCH_RETRY_DELAY, 600_000);
    conf.setNumMapTasks(1);
    Host.write(disk, conf, MAP, 7);
    byte[] part = Files.readAllBytes(Host.output(disk, MAP));
    try (Service impostor = client.serve(Settings.serviceName("localhost:1"))) {
      reduce.announce(MAP, 1);
      Future<RawKeyValueIterator> shuffle = startShuffle();
      Request request = impostor.receive();
      Fetch.Piece piece = new Fetch.Piece(part.length, part.length - Integer.BYTES, ByteBuffer.wrap(part));
      request.reply(Fetch.fromCall(request.items()).toReply(piece, request.sender(), WRONG_KEY));
      assertThrows(ExecutionException.class, shuffle::get);
      assertEquals(MAP, nextFailedFetch());
    }
  }

  @Test
  void aNodeManagerThatRecoversServesItsJobsAgain() throws Exception {
    conf.setBoolean(MRJobConfig.SHUFFLE_FETCH_RETRY_ENABLED, true);
    conf.setInt(MRJobConfig.SHUFFLE_FETCH_RETRY_INTERVAL_MS, 50);
    runMaps();
    host.close();
    Future<RawKeyValueIterator> shuffle = startShuffle();
    eventually("the reducer has attached", () -> usage(client, "n1", "clients") > 1);
    Files.writeString(disk.resolve("state/yonder/application_1_2"), "damaged");
    host = new Host(cluster.dir(), "n2", disk, host.port);
    Reduce.assertMerged(shuffle.get(), COUNTS);
    assertEquals(List.of(), List.copyOf(reduce.failedFetches));
  }

  @Test
  void aFetchThatAStoppingNodeManagerDropsIsTriedAgain() throws Exception {
    conf.setBoolean(MRJobConfig.SHUFFLE_FETCH_RETRY_ENABLED, true);
    conf.setInt(MRJobConfig.SHUFFLE_FETCH_RETRY_INTERVAL_MS, 50);
    try (Service stopping = client.serve(Settings.serviceName("localhost:1"))) {
      reduce.announce(MAP, 1);
      Future<RawKeyValueIterator> shuffle = startShuffle();
      stopping.receive().close();
      try (Request again = stopping.receive()) {
        assertEquals(List.of(), List.copyOf(reduce.failedFetches));
        shuffle.cancel(true);
      }
    }
  }

  @Test
  void theServiceOutlivesItsDaemon() throws Exception {
    host.close();
    try (Child daemon = cluster.addNode("n3")) {
      host = new Host(cluster.dir(), "n3", disk, 0);
      daemon.kill();
    }
    eventually("the name has gone", () -> client.services().isEmpty());
    Child next = cluster.addNode("n3");
    try {
      eventually("the name is back", () -> !client.services().isEmpty());
      runMaps();
      Reduce.assertMerged(reduce.run(new YonderShuffle<>()), COUNTS);
    } finally {
      next.kill();
    }
  }

  @Test
  void aReducerThatLosesItsDaemonBlamesNoMap() throws Exception {
    conf.set(Settings.VIA, "n3");
    try (Child daemon = cluster.addNode("n3"); Client witness = cluster.attach("n3")) {
      Future<RawKeyValueIterator> shuffle = startShuffle();
      eventually("the reducer has attached", () -> usage(client, "n3", "clients") > 1);
      daemon.kill();
      runMaps();
      assertThrows(ExecutionException.class, shuffle::get);
      assertEquals(List.of(), List.copyOf(reduce.failedFetches));
    }
  }
}
