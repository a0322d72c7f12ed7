package yonder.jetty;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertInstanceOf;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;
import static yonder.Checks.eventually;
import static yonder.Checks.randomBytes;
import static yonder.Checks.usage;

import java.io.IOException;
import java.io.InputStream;
import java.io.OutputStream;
import java.net.ConnectException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.ExecutionException;
import org.eclipse.jetty.client.BytesRequestContent;
import org.eclipse.jetty.io.Transport;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedClass;
import org.junit.jupiter.params.provider.MethodSource;
import yonder.Child;
import yonder.Client;
import yonder.Cluster;
import yonder.RegionOptions;
import yonder.ServiceOptions;

/** What only Yonder has: names, pool memory, and the deaths of clients, servers and daemons. */
@ParameterizedClass
@MethodSource("yonder.Cluster#links")
class LivesTest {
  private static final int SIZE = 5 * Frame.STRIDE;

  private final String link;
  @TempDir
  Path folder;
  Cluster cluster;
  Client near;
  Client far;

  LivesTest(String link) {
    this.link = link;
  }

  /** Another process's client, which stalls in the middle of a file. */
  public static void main(String[] arguments) throws Exception {
    try (Web web = Web.of(Cluster.attach(arguments[0], "n1"), "web"); InputStream body = web.open("/big.bin")) {
      Child.announce(body.read());
    }
  }

  @BeforeEach
  void start() throws IOException {
    cluster = new Cluster(link, "--memory=64MiB");
    near = cluster.attach("n1");
    far = cluster.attach("n2");
    Files.write(folder.resolve("big.bin"), randomBytes(SIZE));
  }

  @AfterEach
  void stop() throws IOException {
    near.close();
    far.close();
    cluster.close();
  }

  private long memory() {
    return usage(near, "n2", "memory_used");
  }

  private void assertMemoryComesBack() throws Exception {
    eventually("the server's node holds nothing", () -> {
      System.gc();
      return memory() == 0 && usage(near, "n2", "loans") == 0;
    });
  }

  private static void awaitNoConnection(Web web) throws Exception {
    eventually("the client has noticed",
        () -> web.http().getDestinations().stream().allMatch(it -> it.getConnectionPool().isEmpty()));
  }

  @Test
  void aCachedFileIsPulledFromWhereItIsEvenAfterItsEviction() throws Exception {
    try (Site site = new Site(far, "web", folder); Web web = Web.of(near, "web")) {
      try (InputStream body = web.open("/big.bin")) {
        eventually("the file is lent", () -> usage(near, "n2", "loans") > 0);
        // A copy of even one message would show.
        assertTrue(memory() >= SIZE && memory() < SIZE + Frame.STRIDE, "the node holds " + memory());
        site.cache().flushCache();
        System.gc();
        Files.write(folder.resolve("other.bin"), new byte[SIZE]);
        assertArrayEquals(new byte[SIZE], web.get("/other.bin").getContent());
        assertArrayEquals(randomBytes(SIZE), body.readAllBytes());
      }
      site.cache().flushCache();
      assertMemoryComesBack();
    }
  }

  @Test
  void aClientThatDiesLeaksNothing() throws Exception {
    try (Site site = new Site(far, "web", folder); Child client = Child.java(LivesTest.class, cluster.dir())) {
      client.readLine();
      eventually("the file is lent", () -> usage(near, "n2", "loans") > 0);
      client.kill();
      eventually("its connection has gone", () -> site.connector.getConnectedEndPoints().isEmpty());
      site.cache().flushCache();
      assertMemoryComesBack();
    }
  }

  @Test
  void aServerThatRestartsOnAnotherNodeIsFoundAgain() throws Exception {
    try (Web web = Web.of(near, "web"); Child server = Child.java(Site.class, cluster.dir(), "n2", folder)) {
      server.readLine();
      InputStream body = web.open("/big.bin");
      assertEquals("n2", web.get("/do/node").getContentAsString());
      server.kill();
      assertThrows(IOException.class, () -> body.transferTo(OutputStream.nullOutputStream()));
      awaitNoConnection(web);
      eventually("the name is free", () -> near.services().isEmpty());
      try (Client other = cluster.attach("n1"); Site site = new Site(other, "web", folder)) {
        assertEquals("n1", web.get("/do/node").getContentAsString());
      }
    }
  }

  @Test
  void bothEndsOutliveTheirDaemon() throws Exception {
    List<Child> daemons = new ArrayList<>(List.of(cluster.addNode("n3")));
    try (Client client = cluster.attach("n3"); Site site = new Site(client, "web", folder);
        Web web = Web.of(client, "web")) {
      assertArrayEquals(randomBytes(SIZE), web.get("/big.bin").getContent());
      daemons.get(0).kill();
      awaitNoConnection(web);
      daemons.add(cluster.addNode("n3"));
      eventually("it serves again", () -> {
        try {
          return web.get("/do/node").getStatus() == 200;
        } catch (ExecutionException notYet) {
          return false;
        }
      });
      assertArrayEquals(randomBytes(SIZE), web.get("/big.bin").getContent());
    } finally {
      daemons.forEach(Child::kill);
    }
  }

  @Test
  void aFencedServerForgetsTheFilesInItsPoolMemory() throws Exception {
    try (Site site = new Site(far, "web", folder); Web web = Web.of(near, "web")) {
      List<String> paths = List.of("/big.bin", "/do/files/big.bin");
      for (String path : paths) {
        assertArrayEquals(randomBytes(SIZE), web.get(path).getContent());
      }
      assertTrue(memory() >= 2 * SIZE, "the node holds " + memory());
      Object service = site.connector.getTransport();
      near.fence(far.id());
      eventually("it serves again", () -> site.connector.getTransport() != service);
      awaitNoConnection(web);
      for (String path : paths) {
        assertArrayEquals(randomBytes(SIZE), web.get(path).getContent());
      }
    }
  }

  @Test
  void nodesThatAreFullStillCarryEverything() throws Exception {
    near.create(63 << 20, RegionOptions.named("ballast1").on("n1"));
    near.create(63 << 20, RegionOptions.named("ballast2").on("n2"));
    try (Site site = new Site(far, "web", folder); Web web = Web.of(near, "web")) {
      assertArrayEquals(randomBytes(SIZE), web.get("/big.bin").getContent());
      byte[] body = randomBytes(500_000);
      assertArrayEquals(body, Web.send(web.request("/do/echo").body(new BytesRequestContent(body))).getContent());
    }
  }

  @Test
  void namesGroupsAndCallersAreKnown() throws Exception {
    try (Web web = Web.of(near, "crew"); Client embedded = cluster.embed()) {
      Throwable failure = assertThrows(ExecutionException.class, () -> web.get("/")).getCause();
      assertTrue(assertInstanceOf(ConnectException.class, failure).getMessage().contains("crew"));
      try (Site first = new Site(far, ServiceOptions.group("crew"), folder);
          Site second = new Site(embedded, ServiceOptions.group("crew"), folder)) {
        assertEquals(near.tenant(), web.get("/do/caller").getContentAsString());
        Site used = first.connector.getConnectedEndPoints().isEmpty() ? second : first;
        assertEquals(new YonderAddress(near.tenant(), near.id()),
            used.connector.getConnectedEndPoints().iterator().next().getRemoteSocketAddress());
        used.close();
        awaitNoConnection(web);
        assertArrayEquals(randomBytes(SIZE), web.get("/big.bin").getContent());
        int port = (used == first ? second : first).socket.getLocalPort();
        assertEquals("127.0.0.1", web.http().newRequest("http://127.0.0.1:" + port + "/do/caller")
            .transport(Transport.TCP_IP).send().getContentAsString());
      }
    }
  }
}
