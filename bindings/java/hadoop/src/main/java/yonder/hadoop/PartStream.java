package yonder.hadoop;

import java.io.IOException;
import java.io.InputStream;
import java.io.InterruptedIOException;
import java.nio.ByteBuffer;
import java.util.ArrayDeque;
import java.util.Deque;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutionException;
import javax.crypto.SecretKey;
import org.apache.hadoop.mapreduce.TaskAttemptID;
import yonder.Client;
import yonder.Reply;
import yonder.Target;

/** A reducer's part of a map's output, as it is stored. The next pieces come while the present one is read. */
final class PartStream extends InputStream {
  /**
   * What a fetcher's streams share.
   *
   * @param spares pool buffers that no call can write
   */
  record Source(Client client, Target target, SecretKey key, Deque<ByteBuffer> spares) {}

  private record Call(Fetch fetch, ByteBuffer buffer, CompletableFuture<Reply> reply) {}

  private static final int AHEAD = 2;

  private final Source source;
  private final Deque<Call> calls = new ArrayDeque<>();
  private Fetch next;
  private Fetch.Piece piece;
  private ByteBuffer inUse;

  /** Waits for the first piece, which has the lengths. */
  PartStream(Source source, TaskAttemptID map, int reduce) throws IOException {
    this.source = source;
    next = new Fetch(map, reduce, 0);
    ask();
    advance();
  }

  long length() {
    return piece.length();
  }

  long rawLength() {
    return piece.rawLength();
  }

  private void ask() {
    ByteBuffer buffer = source.spares.isEmpty() ? source.client.buffer(Fetch.MOST_REPLY) : source.spares.pop();
    calls.add(new Call(next, buffer, source.target.callInto(next.toCall(source.client.id(), source.key), buffer)));
    next = new Fetch(next.map(), next.reduce(), next.offset() + Fetch.PIECE);
  }

  private void advance() throws IOException {
    release();
    Call call = calls.remove();
    try {
      piece = call.fetch.fromReply(call.reply.get().items(), source.client.id(), source.key);
      // Not after a failure, when the service may still write there.
      inUse = call.buffer;
      while (calls.size() < AHEAD && next.offset() < length()) {
        ask();
      }
    } catch (ExecutionException failure) {
      throw new IOException(failure.getCause().getMessage(), failure.getCause());
    } catch (InterruptedException interruption) {
      Thread.currentThread().interrupt();
      throw new InterruptedIOException();
    }
  }

  private void release() {
    if (inUse != null) {
      source.spares.push(inUse);
      inUse = null;
    }
  }

  private boolean hasMore() throws IOException {
    if (!piece.bytes().hasRemaining() && !calls.isEmpty()) {
      advance();
    }
    return piece.bytes().hasRemaining();
  }

  @Override
  public int read() throws IOException {
    return hasMore() ? Byte.toUnsignedInt(piece.bytes().get()) : -1;
  }

  @Override
  public int read(byte[] into, int start, int most) throws IOException {
    if (most > 0 && !hasMore()) {
      return -1;
    }
    int length = Math.min(most, piece.bytes().remaining());
    piece.bytes().get(into, start, length);
    return length;
  }

  @Override
  public void close() {
    release();
    calls.forEach(call -> call.reply.thenRun(() -> source.spares.push(call.buffer)));
    calls.clear();
  }
}
