package yonder.jetty;

import java.io.IOException;
import java.net.ProtocolException;
import java.net.SocketAddress;
import java.nio.ByteBuffer;
import java.nio.channels.ClosedChannelException;
import java.util.concurrent.TimeUnit;
import java.util.function.Supplier;
import org.eclipse.jetty.io.AbstractEndPoint;
import org.eclipse.jetty.io.EofException;
import org.eclipse.jetty.util.BufferUtil;
import org.eclipse.jetty.util.thread.Invocable;
import yonder.Offer;

/** One end of a connection: a stream of bytes each way, on which Jetty's protocols run as on a socket. */
final class YonderEndPoint extends AbstractEndPoint {
  /** News of a death takes another way than messages do, and must not overtake the last of them. */
  private static final long LAST_WORDS_MILLIS = 250;

  final Peer peer;
  final long number;
  private final Switchboard switchboard;
  private final SocketAddress remote;
  private final Inbox inbox;
  private final Lender lender;
  private final Outbox outbox;
  private final Runnable read = task(() -> getFillInterest().fillable(), getFillInterest()::getCallbackInvocationType);
  private final Runnable write =
      task(() -> getWriteFlusher().completeWrite(), getWriteFlusher()::getCallbackInvocationType);

  YonderEndPoint(Switchboard switchboard, Peer peer, long number, YonderAddress remote) {
    super(switchboard.scheduler);
    this.switchboard = switchboard;
    this.peer = peer;
    this.number = number;
    this.remote = remote;
    inbox = new Inbox(switchboard.landings(), (kind, count) -> peer.post(new Frame(kind, number, count).with()));
    lender = new Lender(peer, number, getScheduler(), switchboard.roomFor(remote), this::failOutput);
    outbox = new Outbox(peer, new Frame(Frame.Kind.DATA, number, 0), lender);
  }

  /** Work that says whether it may block. */
  private static Runnable task(Runnable work, Supplier<Invocable.InvocationType> type) {
    return new Invocable.Task() {
      @Override
      public void run() {
        work.run();
      }

      @Override
      public InvocationType getInvocationType() {
        return type.get();
      }
    };
  }

  /** Takes a short message, and returns the work that it makes possible, or null. */
  Runnable onShort(Frame frame, Offer offer) throws ProtocolException {
    if (frame.kind() != Frame.Kind.DATA) {
      offer.pull().close();
    }
    switch (frame.kind()) {
      case DATA -> inbox.addShort(offer);
      case AGAIN -> inbox.addLoan(frame.number(), null);
      case CREDIT -> {
        outbox.addCredit(frame.number());
        return onProgress();
      }
      case READ -> {
        lender.onRead();
        return onProgress();
      }
      case FINISH -> inbox.end();
      case CLOSE -> {
        inbox.end();
        outbox.markUnread();
        resumeWrite();
      }
      case RESET -> {
        EofException reset = new EofException("the other end has reset the connection");
        inbox.discard(reset);
        failOutput(reset);
      }
      default -> throw new ProtocolException(frame.kind() + " cannot be a short message");
    }
    return isFillInterested() ? read : null;
  }

  /** The same for a long one, whose offer it keeps. */
  Runnable onLong(Frame frame, Offer offer) throws ProtocolException {
    if (frame.kind() != Frame.Kind.LOAN || offer.lengths().length != 2) {
      throw new ProtocolException("a long message must be a loan of one item");
    }
    inbox.addLoan(frame.number(), offer);
    return isFillInterested() ? read : null;
  }

  /** A message could not be taken. */
  void onBroken(Throwable cause) {
    inbox.discard(cause);
    switchboard.dispatch(() -> close(cause));
  }

  /** To a reader this looks like the end of the stream, as it does on a socket. */
  void onLost(Throwable cause) {
    failOutput(cause);
    getScheduler().schedule(() -> {
      inbox.end();
      switchboard.dispatch(read);
    }, LAST_WORDS_MILLIS, TimeUnit.MILLISECONDS);
  }

  private void failOutput(Throwable cause) {
    outbox.fail(cause);
    resumeWrite();
  }

  private Runnable onProgress() {
    notIdle();
    return outbox.wake() ? write : null;
  }

  private void resumeWrite() {
    if (outbox.wake()) {
      switchboard.dispatch(write);
    }
  }

  @Override
  public int fill(ByteBuffer buffer) throws IOException {
    if (isInputShutdown()) {
      return -1;
    }
    int length = -1;
    try {
      length = inbox.fill(buffer);
      return length;
    } finally {
      // After a failure too, or the connection would stay half open.
      if (length < 0) {
        shutdownInput();
      } else if (length > 0) {
        notIdle();
      }
    }
  }

  @Override
  protected void needsFillInterest() throws IOException {
    if (!isOpen()) {
      throw new ClosedChannelException();
    }
    if (inbox.isReadable()) {
      switchboard.dispatch(read);
    }
  }

  @Override
  public boolean flush(ByteBuffer... buffers) throws IOException {
    if (isOutputShutdown()) {
      throw new EofException(new ClosedChannelException());
    }
    long before = BufferUtil.remaining(buffers);
    boolean isDone = outbox.flush(buffers);
    if (BufferUtil.remaining(buffers) < before) {
      notIdle();
    }
    return isDone;
  }

  @Override
  protected void onIncompleteFlush() {
    if (outbox.await()) {
      switchboard.dispatch(write);
    }
  }

  @Override
  protected void doShutdownOutput() {
    peer.post(new Frame(Frame.Kind.FINISH, number, 0).with());
  }

  @Override
  protected void doClose() {
    // A write that is cut short gives its buffers back, though the other end could still pull from them.
    peer.post(new Frame(lender.isLending() ? Frame.Kind.RESET : Frame.Kind.CLOSE, number, 0).with());
    lender.end(getIdleTimeout());
    inbox.discard(new ClosedChannelException());
  }

  @Override
  public void onClose(Throwable cause) {
    super.onClose(cause);
    switchboard.onClosed(this, cause);
  }

  @Override
  public SocketAddress getLocalSocketAddress() {
    return switchboard.localAddress();
  }

  @Override
  public SocketAddress getRemoteSocketAddress() {
    return remote;
  }

  @Override
  public Object getTransport() {
    return peer.target;
  }
}
