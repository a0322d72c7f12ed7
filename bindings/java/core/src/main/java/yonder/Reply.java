package yonder;

import java.nio.ByteBuffer;

/** What a service has answered. */
public final class Reply extends Payload {
  private Reply(long[] lengths, ByteBuffer data) {
    super(lengths, data);
  }

  static Reply read(Fields fields) {
    long[] lengths = fields.numbers();
    return new Reply(lengths, fields.slice(sum(lengths)));
  }

  static Reply in(ByteBuffer returnBuffer, Fields fields) {
    long[] lengths = fields.numbers();
    return new Reply(lengths, returnBuffer.slice(0, (int) sum(lengths)));
  }
}
