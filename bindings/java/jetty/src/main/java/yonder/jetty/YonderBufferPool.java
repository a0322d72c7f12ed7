package yonder.jetty;

import java.util.Objects;
import org.eclipse.jetty.io.ArrayByteBufferPool;
import org.eclipse.jetty.io.ByteBufferPool;
import org.eclipse.jetty.io.RetainableByteBuffer;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;
import yonder.Client;
import yonder.YonderException;

/**
 * A server's buffers, of which the large ones lie in pool memory. Jetty's caches of static files then keep their
 * files there, and clients pull them with no copy at the server.
 *
 * <pre>{@code
 * Server server = new Server(null, null, new YonderBufferPool(client));
 * }</pre>
 *
 * <p>Such a buffer is never used twice. Its memory goes back when it has been collected and no client can pull it.
 */
public final class YonderBufferPool extends ByteBufferPool.Wrapper {
  private static final Logger LOG = LoggerFactory.getLogger(YonderBufferPool.class);

  private final Client client;

  /** The client must be the connector's. */
  public YonderBufferPool(Client client) {
    super(new ArrayByteBufferPool());
    this.client = Objects.requireNonNull(client);
  }

  @Override
  public RetainableByteBuffer.Mutable acquire(int size, boolean direct) {
    if (direct && size >= Frame.LEAST_LOAN) {
      try {
        return RetainableByteBuffer.wrap(client.buffer(size).limit(0), () -> { });
      } catch (YonderException failure) {
        LOG.warn("A buffer of {} bytes will be copied when it is sent: {}", size, failure.getMessage());
      }
    }
    return super.acquire(size, direct);
  }
}
