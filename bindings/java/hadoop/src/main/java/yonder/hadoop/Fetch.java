package yonder.hadoop;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.IOException;
import java.net.ProtocolException;
import java.nio.ByteBuffer;
import java.security.MessageDigest;
import java.util.List;
import javax.crypto.SecretKey;
import org.apache.hadoop.mapreduce.TaskAttemptID;
import org.apache.hadoop.mapreduce.security.token.JobTokenSecretManager;
import yonder.ClientId;
import yonder.Message;

/**
 * A call for the next piece of one reducer's part of a map's output. Both the call and its reply are signed with the
 * job's key, as in the stock shuffle. The signatures cover the caller's id, so nobody else can repeat them.
 *
 * @param offset where in that part the piece starts
 */
record Fetch(TaskAttemptID map, int reduce, long offset) {
  /**
   * A reply.
   *
   * @param length the bytes of the whole part, as it is stored
   * @param rawLength the same once they are decompressed
   */
  record Piece(long length, long rawLength, ByteBuffer bytes) {}

  /** The most bytes of a piece. Each call takes several exchanges with the nodes, which smaller ones do not repay. */
  static final int PIECE = 4 << 20;
  static final int MOST_REPLY = PIECE + 64;
  static final int MOST_CALL = 1024;

  private static final byte VERSION = 1;
  private static final int FIXED = 1 + Integer.BYTES + Long.BYTES;
  private static final int LENGTHS = 2 * Long.BYTES;

  Message toCall(ClientId caller, SecretKey key) {
    return Message.of(encode(), ByteBuffer.wrap(sign(caller, key, ByteBuffer.allocate(0))));
  }

  /** Reads a call, which must then be {@linkplain #checkCall checked}. */
  static Fetch fromCall(List<ByteBuffer> items) throws ProtocolException {
    if (items.size() != 2 || items.get(0).remaining() < FIXED || items.get(0).get(0) != VERSION) {
      throw new ProtocolException("the call is not of version " + VERSION + " of Yonder's shuffle");
    }
    ByteBuffer bytes = items.get(0).duplicate().position(1);
    int reduce = bytes.getInt();
    long offset = bytes.getLong();
    try {
      return new Fetch(TaskAttemptID.forName(UTF_8.decode(bytes).toString()), reduce, offset);
    } catch (IllegalArgumentException malformed) {
      throw new ProtocolException("the call names no attempt of a task");
    }
  }

  void checkCall(List<ByteBuffer> items, ClientId caller, SecretKey key) throws IOException {
    check(items.get(1), sign(caller, key, ByteBuffer.allocate(0)), "call");
  }

  Message toReply(Piece piece, ClientId caller, SecretKey key) {
    ByteBuffer lengths = ByteBuffer.allocate(LENGTHS).putLong(piece.length).putLong(piece.rawLength).flip();
    return Message.of(piece.bytes, lengths, ByteBuffer.wrap(sign(caller, key, lengths)));
  }

  Piece fromReply(List<ByteBuffer> items, ClientId caller, SecretKey key) throws IOException {
    if (items.size() != 3 || items.get(1).remaining() != LENGTHS) {
      throw new ProtocolException("the reply is not one of Yonder's shuffle");
    }
    check(items.get(2), sign(caller, key, items.get(1)), "reply");
    Piece piece = new Piece(items.get(1).getLong(0), items.get(1).getLong(Long.BYTES), items.get(0));
    if (piece.rawLength < 0 || piece.bytes.remaining() != Math.min(PIECE, piece.length - offset)) {
      throw new ProtocolException("the reply's lengths do not agree");
    }
    return piece;
  }

  private ByteBuffer encode() {
    byte[] name = map.toString().getBytes(UTF_8);
    return ByteBuffer.allocate(FIXED + name.length).put(VERSION).putInt(reduce).putLong(offset).put(name).flip();
  }

  /** The count of the answer's bytes keeps a call's signature from serving as a reply's. */
  private byte[] sign(ClientId caller, SecretKey key, ByteBuffer answer) {
    ByteBuffer call = encode();
    ByteBuffer all = ByteBuffer.allocate(1 + answer.remaining() + ClientId.BYTES + call.remaining());
    all.put((byte) answer.remaining()).put(answer.duplicate()).put(caller.toBytes()).put(call);
    return JobTokenSecretManager.computeHash(all.array(), key);
  }

  private void check(ByteBuffer given, byte[] expected, String what) throws IOException {
    byte[] signature = new byte[given.remaining()];
    given.get(0, signature);
    if (!MessageDigest.isEqual(signature, expected)) {
      throw new IOException("the " + what + " is not signed with the token of " + map.getJobID());
    }
  }
}
