package yonder.jetty;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.IOException;
import java.net.ProtocolException;
import java.nio.ByteBuffer;
import java.util.List;
import org.eclipse.jetty.http.content.CachingHttpContentFactory;
import org.eclipse.jetty.io.Connection;
import org.eclipse.jetty.io.EndPoint;
import org.eclipse.jetty.server.AbstractConnector;
import org.eclipse.jetty.server.ConnectionFactory;
import org.eclipse.jetty.server.HttpConnectionFactory;
import org.eclipse.jetty.server.Server;
import yonder.Address;
import yonder.Client;
import yonder.Message;
import yonder.Request;
import yonder.ServiceOptions;
import yonder.YonderException;

/**
 * Serves a server's handlers under a service name, beside any other connectors.
 *
 * <pre>{@code
 * server.addConnector(new YonderConnector(server, Client.attach(), "web"));
 * }</pre>
 */
public final class YonderConnector extends AbstractConnector {
  private final Switchboard switchboard;

  /** Serves HTTP/1.1 to the client's own tenant. The client stays the caller's to close. */
  public YonderConnector(Server server, Client client, String name) {
    this(server, client, ServiceOptions.named(name), new HttpConnectionFactory());
  }

  /** Serves as the options say, such as in a group or to other tenants, with any of Jetty's protocols. */
  public YonderConnector(Server server, Client client, ServiceOptions options, ConnectionFactory... factories) {
    super(server, null, null, null, 0, factories);
    switchboard = new Switchboard(client, options, getExecutor(), getScheduler(), new Switchboard.Owner() {
      @Override
      public void onCall(Frame frame, Request call) {
        answer(frame, call);
      }

      /** Its own tenant can open all its regions anyway. */
      @Override
      public boolean trusts(YonderAddress peer) {
        return peer.tenant().equals(client.tenant());
      }

      @Override
      public void onClosed(EndPoint endPoint) {
        onEndPointClosed(endPoint);
      }

      /** The node has taken back the pool memory that cached files lie in. */
      @Override
      public void onClientEnded() {
        server.getContainedBeans(CachingHttpContentFactory.class).forEach(CachingHttpContentFactory::flushCache);
      }
    });
    addBean(switchboard, true);
  }

  private void answer(Frame frame, Request call) {
    try (call) {
      try {
        call.reply(replyTo(frame, call));
      } catch (IOException | YonderException failure) {
        LOG.debug("cannot accept a connection", failure);
        call.refuse(failure.getMessage());
      }
    } catch (YonderException gone) {
      LOG.debug("cannot answer", gone);
    }
  }

  private Message replyTo(Frame frame, Request call) throws IOException {
    if (isShutdown() || !isAccepting()) {
      throw new IOException("the connector takes no connections at present");
    }
    List<ByteBuffer> items = call.items();
    if (frame.kind() == Frame.Kind.FIND) {
      Switchboard.Session session = switchboard.session();
      return Message.of(ByteBuffer.wrap(session.service().address().toBytes()),
          ByteBuffer.wrap(session.client().id().toBytes()), UTF_8.encode(session.client().tenant()));
    }
    if (frame.kind() != Frame.Kind.OPEN || items.size() != 2) {
      throw new ProtocolException("the call neither finds nor opens");
    }
    byte[] address = new byte[items.get(1).remaining()];
    items.get(1).get(address);
    open(switchboard.plug(Address.fromBytes(address), new YonderAddress(call.tenant(), call.sender()),
        frame.connection()));
    return Message.of();
  }

  private void open(YonderEndPoint endPoint) {
    try {
      endPoint.setIdleTimeout(getIdleTimeout());
      Connection connection = getDefaultConnectionFactory().newConnection(this, endPoint);
      endPoint.setConnection(connection);
      onEndPointOpened(endPoint);
      endPoint.onOpen();
      connection.onOpen();
    } catch (RuntimeException failure) {
      endPoint.close(failure);
      throw failure;
    }
  }

  /** There are no acceptors: connections arrive as calls. */
  @Override
  protected void accept(int acceptor) {
    throw new UnsupportedOperationException();
  }

  /** The {@link yonder.Service}, once it has started. */
  @Override
  public Object getTransport() {
    Switchboard.Session session = switchboard.session();
    return session == null ? null : session.service();
  }
}
