package yonder.jetty;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertInstanceOf;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;
import static yonder.Checks.assertFails;
import static yonder.Checks.eventually;
import static yonder.Checks.usage;

import java.net.ProtocolException;
import java.nio.ByteBuffer;
import java.nio.file.Path;
import java.util.Random;
import java.util.concurrent.ExecutionException;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import yonder.Client;
import yonder.Cluster;
import yonder.Message;
import yonder.Service;
import yonder.ServiceOptions;
import yonder.Target;
import yonder.YonderException;

/** A program that is not Jetty's client talks to the connector, and the reverse. */
class BadFramesTest {
  Cluster cluster;
  Client client;
  Site site;
  Target target;
  Service replies;

  @BeforeEach
  void start(@TempDir Path folder) throws Exception {
    cluster = new Cluster("shm");
    client = cluster.attach("n1");
    site = new Site(client, "web", folder);
    target = client.connect("web");
    replies = client.serve(new ServiceOptions());
  }

  @AfterEach
  void stillServes() throws Exception {
    try (Web web = Web.of(client, "web")) {
      assertEquals("n1", web.get("/do/node").getContentAsString());
    } finally {
      site.close();
      client.close();
      cluster.close();
    }
  }

  private void open(long number) {
    target.call(new Frame(Frame.Kind.OPEN, number, 0).with(ByteBuffer.wrap(replies.address().toBytes())));
  }

  @Test
  void callsThatMakeNoSenseAreRefused() {
    assertTrue(assertFails(YonderException.Kind.REFUSED, () -> target.call("GET /".getBytes())).getMessage()
        .contains("version 1"));
    assertFails(YonderException.Kind.REFUSED, () -> target.call(Message.of()));
    assertFails(YonderException.Kind.REFUSED, () -> target.call(new byte[100_000]));
    assertFails(YonderException.Kind.REFUSED,
        () -> target.call(new Frame(Frame.Kind.OPEN, 1, 0).with(ByteBuffer.allocate(3))));
    open(1);
    assertFails(YonderException.Kind.REFUSED, () -> open(1));
  }

  @Test
  void randomFramesHarmOnlyTheirOwnConnection() throws Exception {
    Random random = new Random(1);
    for (long number = 0; number < 30; number++) {
      open(number);
      for (int count = 0; count < 20; count++) {
        byte[] bytes = new byte[random.nextInt(10) == 0 ? 70_000 : random.nextInt(40)];
        random.nextBytes(bytes);
        ByteBuffer header = ByteBuffer.allocate(Frame.LENGTH).put((byte) 1).put((byte) random.nextInt(-1, 12))
            .putLong(number).putInt(random.nextInt()).flip();
        target.sendAsync(Message.of(header.limit(random.nextInt(12, 15)), ByteBuffer.wrap(bytes)));
      }
      target.sendAsync(new Frame(Frame.Kind.RESET, number, 0).with()).join();
    }
    eventually("all have closed", () -> site.connector.getConnectedEndPoints().isEmpty());
  }

  @Test
  void aSenderThatIgnoresItsLimitsIsCutOff() throws Exception {
    for (int size : new int[] {Frame.MOST_SHORT, 100_000}) {
      open(size);
      Frame data = new Frame(Frame.Kind.DATA, size, 0);
      target.send(data.with(ByteBuffer.wrap("GET /do/wait HTTP/1.1\r\nHost: web\r\n\r\n".getBytes())));
      eventually("it is being served", site.permits::hasQueuedThreads);
      Frame more = size == Frame.MOST_SHORT ? data : new Frame(Frame.Kind.LOAN, size, 0);
      for (int count = 0; count < 20; count++) {
        target.sendAsync(more.with(ByteBuffer.allocate(size)));
      }
      eventually("it has closed", () -> site.connector.getConnectedEndPoints().isEmpty());
      site.permits.release();
      eventually("the servlet has returned", () -> !site.permits.hasQueuedThreads());
    }
  }

  @Test
  void aSlotThatIsEmptyOrDoesNotExistEndsItsConnection() throws Exception {
    for (int slot : new int[] {-1, 0, 1, Frame.SLOTS + 1}) {
      open(slot);
      target.send(new Frame(Frame.Kind.AGAIN, slot, slot).with());
    }
    eventually("all have closed", () -> site.connector.getConnectedEndPoints().isEmpty());
  }

  @Test
  void aClientThatSitsOnItsOffersHoldsNoMemoryOnceItIsCutOff() throws Exception {
    open(1);
    target.send(new Frame(Frame.Kind.DATA, 1, 0)
        .with(ByteBuffer.wrap("GET /do/flood?block=1000000 HTTP/1.1\r\nHost: web\r\n\r\n".getBytes())));
    eventually("it has loans", () -> usage(client, "n1", "loans") > 0);
    site.connector.getConnectedEndPoints().forEach(endPoint -> endPoint.setIdleTimeout(50));
    eventually("they have ended", () -> usage(client, "n1", "loans") == 0);
  }

  @Test
  void nobodyKeepsAClientOutByClaimingItsAddress() {
    try (Client other = cluster.attach("n2")) {
      other.connect("web").call(new Frame(Frame.Kind.OPEN, 1, 0).with(ByteBuffer.wrap(replies.address().toBytes())));
      open(1);
      assertEquals(2, site.connector.getConnectedEndPoints().size());
    }
  }

  @Test
  void anotherKindOfServiceIsNamed() {
    client.serve("echo").receiveAsync().thenAccept(request -> request.reply(request.bytes()));
    try (Web web = Web.of(client, "echo")) {
      Throwable failure = assertThrows(ExecutionException.class, () -> web.get("/")).getCause();
      assertTrue(assertInstanceOf(ProtocolException.class, failure).getMessage().contains("echo"));
    }
  }
}
