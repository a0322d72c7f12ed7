package yonder.jetty;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertInstanceOf;
import static org.junit.jupiter.api.Assertions.assertNotNull;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;
import static yonder.Checks.PATIENCE;
import static yonder.Checks.eventually;
import static yonder.Checks.randomBytes;

import java.io.IOException;
import java.io.InputStream;
import java.io.OutputStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;
import org.eclipse.jetty.client.BytesRequestContent;
import org.eclipse.jetty.client.CompletableResponseListener;
import org.eclipse.jetty.client.ContentResponse;
import org.eclipse.jetty.client.InputStreamResponseListener;
import org.eclipse.jetty.client.OutputStreamRequestContent;
import org.eclipse.jetty.client.Request;
import org.eclipse.jetty.server.AbstractConnector;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.AfterParameterizedClassInvocation;
import org.junit.jupiter.params.BeforeParameterizedClassInvocation;
import org.junit.jupiter.params.Parameter;
import org.junit.jupiter.params.ParameterizedClass;
import org.junit.jupiter.params.provider.MethodSource;
import org.junit.jupiter.params.provider.ValueSource;
import yonder.Client;
import yonder.Cluster;

/** The same cases over Jetty's socket connector, and over each of Yonder's links. */
@ParameterizedClass
@ValueSource(strings = "socket")
@MethodSource("yonder.Cluster#links")
class SameAsSocketTest {
  /** Either side of each size at which the way of sending changes. */
  private static final int[] SIZES = {0, 1, Frame.MOST_SHORT, Frame.MOST_SHORT + 1, Frame.LEAST_LOAN - 1,
      Frame.LEAST_LOAN, Frame.STRIDE, 3 * Frame.STRIDE + 17};

  @TempDir
  static Path folder;
  static Cluster cluster;

  @Parameter
  String way;
  Client near;
  Client far;
  Site site;
  AbstractConnector connector;
  Web web;

  @BeforeParameterizedClassInvocation
  static void startCluster(String way) throws IOException {
    cluster = new Cluster(way.equals("socket") ? "shm" : way);
    for (int size : SIZES) {
      Files.write(folder.resolve(size + ".bin"), randomBytes(size));
    }
  }

  @AfterParameterizedClassInvocation
  static void stopCluster() throws IOException {
    cluster.close();
  }

  @BeforeEach
  void start() throws Exception {
    near = cluster.attach("n1");
    far = cluster.attach("n2");
    site = new Site(far, "web", folder);
    connector = way.equals("socket") ? site.socket : site.connector;
    web = way.equals("socket") ? Web.ofPort(site.socket.getLocalPort()) : Web.of(near, "web");
  }

  @AfterEach
  void stop() {
    web.close();
    site.close();
    near.close();
    far.close();
  }

  private Request post(String path, byte[] body) {
    return web.request(path).method("POST").body(new BytesRequestContent(body));
  }

  private void assertNoConnectionIsLeft() throws Exception {
    eventually("the server has no connection", () -> connector.getConnectedEndPoints().isEmpty());
  }

  private void assertServletFails() throws InterruptedException {
    assertNotNull(site.failures.poll(PATIENCE.toSeconds(), TimeUnit.SECONDS));
  }

  @Test
  void filesOfEverySizeArrive() throws Exception {
    for (int size : SIZES) {
      assertArrayEquals(randomBytes(size), web.get("/" + size + ".bin").getContent());
    }
    assertEquals(SIZES.length, site.cache().getCachedFiles());
    site.cache().setMaxCachedFiles(0);
    for (int size : SIZES) {
      assertArrayEquals(randomBytes(size), web.get("/" + size + ".bin").getContent());
    }
  }

  @Test
  void bytesThatAreSentAgainAreAsTheyAreNow() throws Exception {
    assertArrayEquals(randomBytes(3 * Frame.LEAST_LOAN), web.get("/do/reuse").getContent());
    // More ranges of one file than a connection keeps loans of, and some of them at once again.
    byte[] file = randomBytes(Frame.STRIDE);
    for (int count = 0; count < 8 * Frame.SLOTS; count++) {
      int start = count / 3 % (Frame.SLOTS + 2);
      int end = start + Frame.LEAST_LOAN;
      assertArrayEquals(Arrays.copyOfRange(file, start, end), Web.send(web.request("/" + Frame.STRIDE + ".bin")
          .headers(it -> it.put("Range", "bytes=" + start + "-" + (end - 1)))).getContent());
    }
  }

  @Test
  void rangesHeadsAndConditionsWork() throws Exception {
    String path = "/" + Frame.STRIDE + ".bin";
    byte[] file = randomBytes(Frame.STRIDE);
    for (int end : new int[] {13, 1_000_000}) {
      ContentResponse part = Web.send(web.request(path).headers(it -> it.put("Range", "bytes=3-" + (end - 1))));
      assertEquals(206, part.getStatus());
      assertArrayEquals(Arrays.copyOfRange(file, 3, end), part.getContent());
    }
    ContentResponse parts = Web.send(web.request(path).headers(it -> it.put("Range", "bytes=0-9,500000-999999")));
    assertEquals("multipart/byteranges", parts.getMediaType());
    assertTrue(new String(parts.getContent(), "ISO-8859-1").contains(new String(file, 500_000, 500_000, "ISO-8859-1")));
    assertEquals(416, Web.send(web.request(path).headers(it -> it.put("Range", "bytes=99999999-"))).getStatus());
    ContentResponse head = Web.send(web.request(path).method("HEAD"));
    assertEquals(file.length, head.getHeaders().getLongField("Content-Length"));
    assertEquals(0, head.getContent().length);
    String since = head.getHeaders().get("Last-Modified");
    assertEquals(304, Web.send(web.request(path).headers(it -> it.put("If-Modified-Since", since))).getStatus());
  }

  @Test
  void uploadsOfEverySizeArrive() throws Exception {
    for (int size : SIZES) {
      assertArrayEquals(randomBytes(size), Web.send(post("/do/echo", randomBytes(size))).getContent());
    }
    byte[] body = randomBytes(6 << 20);
    assertArrayEquals(body, Web.send(post("/do/mirror", body)).getContent());
    assertArrayEquals(body,
        Web.send(post("/do/echo", body).headers(it -> it.put("Expect", "100-continue"))).getContent());
  }

  @Test
  void anUploadIsStreamed() throws Exception {
    OutputStreamRequestContent content = new OutputStreamRequestContent();
    InputStreamResponseListener listener = new InputStreamResponseListener();
    web.request("/do/mirror").method("POST").body(content).send(listener);
    byte[] body = randomBytes(100_000);
    try (OutputStream out = content.getOutputStream()) {
      out.write(body);
      // The answer begins before the upload has ended.
      assertEquals(200, listener.get(PATIENCE.toSeconds(), TimeUnit.SECONDS).getStatus());
    }
    assertArrayEquals(body, listener.getInputStream().readAllBytes());
  }

  @Test
  void aResponseIsStreamed() throws Exception {
    try (InputStream body = web.open("/do/steps")) {
      for (int size : new int[] {1, 70_000, 5 << 20}) {
        byte[] step = new byte[size];
        body.readNBytes(step, 0, size);
        assertArrayEquals(randomBytes(size), step);
        site.permits.release();
      }
      assertEquals(-1, body.read());
    }
  }

  @Test
  void concurrentRequestsGetTheirOwnAnswers() throws Exception {
    // More connections than a service takes pipes of one client.
    web.http().setMaxConnectionsPerDestination(80);
    List<CompletableFuture<ContentResponse>> answers = new ArrayList<>();
    for (int index = 0; index < 80; index++) {
      answers.add(new CompletableResponseListener(web.request("/do/wait")).send());
    }
    eventually("all are being served", () -> site.permits.getQueueLength() == 80);
    site.permits.release(80);
    for (CompletableFuture<ContentResponse> answer : answers) {
      assertEquals(200, answer.get().getStatus());
    }
    answers.clear();
    for (int index = 0; index < 120; index++) {
      answers.add(new CompletableResponseListener(post("/do/echo", randomBytes(index * 2_500))).send());
    }
    for (int index = 0; index < 120; index++) {
      assertArrayEquals(randomBytes(index * 2_500), answers.get(index).get().getContent());
    }
  }

  @Test
  void aHandlerThatBlocksOnTheOnlyBusyConnectionHoldsUpNobody() throws Exception {
    for (int round = 0; round < 3; round++) {
      for (int count = 0; count < 20; count++) {
        assertEquals("n2", web.get("/do/node").getContentAsString());
      }
      CompletableFuture<ContentResponse> waiting = new CompletableResponseListener(web.request("/do/wait")).send();
      eventually("it is being served", site.permits::hasQueuedThreads);
      assertEquals("n2", web.get("/do/node").getContentAsString());
      site.permits.release();
      assertEquals(200, waiting.get().getStatus());
    }
  }

  @Test
  void errorsArriveAndTheClientGoesOn() throws Exception {
    assertEquals(404, web.get("/missing").getStatus());
    assertEquals(500, web.get("/do/throw").getStatus());
    assertEquals(431, Web.send(web.request("/do/node").headers(it -> {
      web.http().setMaxRequestHeadersSize(32 << 10);
      it.put("Large", "x".repeat(10_000));
    })).getStatus());
    assertInstanceOf(IOException.class, assertThrows(ExecutionException.class, () -> web.get("/do/break")).getCause());
    CompletableFuture<Integer> refusal = new CompletableFuture<>();
    post("/do/refuse", new byte[20 << 20]).headers(it -> it.put("Expect", "100-continue"))
        .send(result -> refusal.complete(result.getResponse().getStatus()));
    assertEquals(413, refusal.get());
    assertEquals("n2", web.get("/do/redirect").getContentAsString());
  }

  @Test
  void aResponseMayEndWithItsConnection() throws Exception {
    byte[] body = randomBytes(5 << 20);
    assertArrayEquals(body, Web.send(post("/do/echo", body).headers(it -> it.put("Connection", "close"))).getContent());
    assertNoConnectionIsLeft();
  }

  @Test
  void aReaderThatStallsHoldsUpNobodyElse() throws Exception {
    for (int block : new int[] {1_000, 1 << 20}) {
      try (InputStream stalled = web.open("/do/flood?block=" + block)) {
        assertArrayEquals(randomBytes(block), stalled.readNBytes(block));
        assertArrayEquals(randomBytes(Frame.STRIDE), web.get("/" + Frame.STRIDE + ".bin").getContent());
      }
      assertServletFails();
    }
  }

  @Test
  void anUploadThatIsGivenUpFailsAtTheServer() throws Exception {
    OutputStreamRequestContent content = new OutputStreamRequestContent();
    Request request = web.request("/do/mirror").method("POST").body(content);
    InputStreamResponseListener listener = new InputStreamResponseListener();
    request.send(listener);
    content.getOutputStream().write(new byte[100_000]);
    listener.get(PATIENCE.toSeconds(), TimeUnit.SECONDS);
    request.abort(new IOException("never mind"));
    assertServletFails();
    assertNoConnectionIsLeft();
  }

  @Test
  void idleTimeoutsEndConnections() throws Exception {
    Request impatient = web.request("/do/wait").idleTimeout(200, TimeUnit.MILLISECONDS);
    assertInstanceOf(TimeoutException.class,
        assertThrows(ExecutionException.class, () -> Web.send(impatient)).getCause());
    site.permits.release();
    assertNoConnectionIsLeft();
    try (InputStream stalled = web.open("/do/flood?block=1000000")) {
      connector.getConnectedEndPoints().forEach(endPoint -> endPoint.setIdleTimeout(200));
      assertServletFails();
      assertThrows(IOException.class, () -> stalled.transferTo(OutputStream.nullOutputStream()));
    }
    assertNoConnectionIsLeft();
  }

  @Test
  void stoppingTheConnectorFailsWhatIsUnderWay() throws Exception {
    CompletableFuture<ContentResponse> waiting = new CompletableResponseListener(web.request("/do/wait")).send();
    eventually("it is being served", site.permits::hasQueuedThreads);
    site.socket.setPort(site.socket.getLocalPort());
    connector.stop();
    assertInstanceOf(IOException.class, assertThrows(ExecutionException.class, waiting::get).getCause());
    connector.start();
    assertEquals("n2", web.get("/do/node").getContentAsString());
  }
}
