package yonder.jetty;

import java.nio.ByteBuffer;
import org.eclipse.jetty.util.BufferUtil;
import yonder.Loan;

/**
 * One reading of a loan, from its start to its end. Mapped bytes go straight into the reader's buffer. Others come
 * in pieces, of which the next are on their way while one is read.
 */
final class Pull {
  /** The first piece is waited for, while larger ones cost less for each byte. So they grow with the loan. */
  private static final int LEAST_PIECE = 256 << 10;
  private static final int MOST_PIECE = 1 << 20;
  private static final int PIECES = 4;
  static final int LANDING = PIECES * MOST_PIECE;

  private final Loan loan;
  private final long length;
  private final int pieceLength;
  private final Landings landings;
  /** Null for a mapped loan. */
  private final ByteBuffer landing;
  private ByteBuffer piece = BufferUtil.EMPTY_BUFFER;
  private long position;
  private long asked;

  Pull(Loan loan, long length, Landings landings) {
    this.loan = loan;
    this.length = length;
    this.landings = landings;
    pieceLength = (int) Math.max(LEAST_PIECE, Math.min(MOST_PIECE, Long.highestOneBit(length / (2 * PIECES))));
    landing = loan.isMapped() ? null : landings.takeLong();
  }

  boolean isDone() {
    return position == length;
  }

  /** As {@link org.eclipse.jetty.io.EndPoint#fill}. */
  int fill(ByteBuffer into) {
    int count = landing == null ? copy(into) : BufferUtil.append(into, piece.hasRemaining() ? piece : nextPiece());
    position += count;
    // Only now, since bytes may yet arrive in the landing of a pull that is given up.
    if (isDone() && landing != null) {
      landings.giveBack(landing);
    }
    return count;
  }

  private int copy(ByteBuffer into) {
    int start = BufferUtil.flipToFill(into);
    try {
      int count = (int) Math.min(into.remaining(), length - position);
      loan.read(position, into.limit(into.position() + count));
      into.position(into.limit());
      return count;
    } finally {
      BufferUtil.flipToFlush(into, start);
    }
  }

  private ByteBuffer nextPiece() {
    piece = placeOf(position);
    if (!landing.isDirect()) {
      loan.read(position, piece);
      return piece;
    }
    for (; asked < Math.min(length, position + PIECES * pieceLength); asked += pieceLength) {
      loan.beginRead(asked, placeOf(asked));
    }
    loan.finishRead();
    return piece;
  }

  private ByteBuffer placeOf(long offset) {
    return landing.slice((int) (offset % (PIECES * pieceLength)), (int) Math.min(pieceLength, length - offset));
  }
}
