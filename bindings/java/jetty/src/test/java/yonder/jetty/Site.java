package yonder.jetty;

import static yonder.Checks.randomBytes;

import jakarta.servlet.ServletException;
import jakarta.servlet.http.HttpServlet;
import jakarta.servlet.http.HttpServletRequest;
import jakarta.servlet.http.HttpServletResponse;
import java.io.IOException;
import java.io.OutputStream;
import java.nio.ByteBuffer;
import java.nio.file.Path;
import java.util.Map;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.Semaphore;
import org.eclipse.jetty.ee10.servlet.HttpOutput;
import org.eclipse.jetty.ee10.servlet.ResourceServlet;
import org.eclipse.jetty.ee10.servlet.ServletContextHandler;
import org.eclipse.jetty.ee10.servlet.ServletHolder;
import org.eclipse.jetty.http.content.CachingHttpContentFactory;
import org.eclipse.jetty.server.HttpConnectionFactory;
import org.eclipse.jetty.server.Server;
import org.eclipse.jetty.server.ServerConnector;
import org.eclipse.jetty.server.handler.ResourceHandler;
import org.eclipse.jetty.util.component.LifeCycle;
import yonder.Child;
import yonder.Client;
import yonder.Cluster;
import yonder.ServiceOptions;

/** A server of a folder's files and of a servlet, on a loopback socket and under a name. */
final class Site implements AutoCloseable {
  final Server server;
  final ServerConnector socket;
  final YonderConnector connector;
  final ResourceHandler files;
  /** Each lets the servlet past one of its waits. */
  final Semaphore permits = new Semaphore(0);
  /** What the servlet's reads and writes have thrown. */
  final BlockingQueue<IOException> failures = new LinkedBlockingQueue<>();

  Site(Client client, String name, Path folder) throws Exception {
    this(client, ServiceOptions.named(name), folder);
  }

  Site(Client client, ServiceOptions options, Path folder) throws Exception {
    server = new Server(null, null, new YonderBufferPool(client));
    socket = new ServerConnector(server);
    socket.setHost("127.0.0.1");
    socket.setIdleTimeout(0);
    connector = new YonderConnector(server, client, options, new HttpConnectionFactory());
    connector.setIdleTimeout(0);
    server.addConnector(socket);
    server.addConnector(connector);
    ServletContextHandler servlets = new ServletContextHandler("/do");
    servlets.addServlet(new ServletHolder(new Deeds(this, client)), "/*");
    ServletHolder cached = servlets.addServlet(ResourceServlet.class, "/files/*");
    cached.setInitParameters(Map.of("baseResource", folder.toString(), "maxCachedFiles", "10"));
    files = new ResourceHandler(servlets);
    files.setBaseResourceAsString(folder.toString());
    server.setHandler(files);
    server.start();
  }

  /** Another process's site. Its arguments are the cluster's folder, a node or a link to embed one with, and files. */
  public static void main(String[] arguments) throws Exception {
    String how = arguments[1];
    Client client = how.matches("n[0-9]") ? Cluster.attach(arguments[0], how) : Cluster.embed(arguments[0], how);
    try (Site site = new Site(client, "web", Path.of(arguments[2]))) {
      Child.announce(site.socket.getLocalPort());
    }
  }

  CachingHttpContentFactory cache() {
    return (CachingHttpContentFactory) files.getHttpContentFactory();
  }

  @Override
  public void close() {
    permits.release(1000);
    LifeCycle.stop(server);
  }

  /** Its path says what to do. */
  @SuppressWarnings("serial")
  private static final class Deeds extends HttpServlet {
    private final Site site;
    private final Client client;

    Deeds(Site site, Client client) {
      this.site = site;
      this.client = client;
    }

    @Override
    protected void service(HttpServletRequest request, HttpServletResponse response)
        throws IOException, ServletException {
      try {
        act(request, response, response.getOutputStream());
      } catch (IOException failure) {
        site.failures.add(failure);
        throw failure;
      }
    }

    private void act(HttpServletRequest request, HttpServletResponse response, OutputStream out)
        throws IOException, ServletException {
      switch (request.getPathInfo()) {
        case "/node" -> out.write(client.nodeName().getBytes());
        case "/caller" -> out.write(request.getRemoteAddr().getBytes());
        case "/echo" -> out.write(request.getInputStream().readAllBytes());
        case "/mirror" -> request.getInputStream().transferTo(out);
        case "/refuse" -> response.sendError(413, "too much");
        case "/redirect" -> response.sendRedirect("/do/node");
        case "/throw" -> throw new ServletException("as asked");
        case "/wait" -> site.permits.acquireUninterruptibly();
        case "/steps" -> {
          for (int size : new int[] {1, 70_000, 5 << 20}) {
            out.write(randomBytes(size));
            out.flush();
            site.permits.acquireUninterruptibly();
          }
        }
        case "/reuse" -> {
          ByteBuffer block = client.buffer(Frame.LEAST_LOAN);
          for (int round = 0; round < 3; round++) {
            block.clear().put(0, randomBytes(3 * block.capacity()), round * block.capacity(), block.capacity());
            ((HttpOutput) out).write(block);
          }
        }
        case "/break" -> {
          out.write(new byte[100_000]);
          out.flush();
          throw new ServletException("as asked");
        }
        case "/flood" -> {
          byte[] block = randomBytes(Integer.parseInt(request.getParameter("block")));
          for (long left = 1L << 30; left > 0; left -= block.length) {
            // Jetty would cut an array into small writes.
            ((HttpOutput) out).write(ByteBuffer.wrap(block));
          }
        }
        default -> response.sendError(404);
      }
    }
  }
}
