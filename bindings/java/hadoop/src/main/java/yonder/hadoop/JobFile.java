package yonder.hadoop;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardCopyOption;
import java.nio.file.attribute.PosixFilePermissions;
import java.util.Arrays;
import java.util.zip.CRC32;

/**
 * What a node manager keeps of a job through a restart. The file has a magic, a byte for its version, the length and
 * the bytes of the user's name, the token's password, and a CRC-32 of all that. Numbers are big-endian.
 */
record JobFile(String user, byte[] password) {
  /** The start of the name of a file that is still being written. */
  static final String UNFINISHED = "new";

  private static final byte[] MAGIC = "yonder-job".getBytes(UTF_8);
  private static final byte VERSION = 1;
  private static final int FIXED = MAGIC.length + 1 + 2 * Integer.BYTES;

  static JobFile read(Path file) throws IOException {
    byte[] all = Files.readAllBytes(file);
    if (all.length < FIXED || !Arrays.equals(all, 0, MAGIC.length, MAGIC, 0, MAGIC.length)) {
      throw new IOException("it is not a job's file of Yonder's shuffle");
    }
    ByteBuffer bytes = ByteBuffer.wrap(all).position(MAGIC.length);
    int version = Byte.toUnsignedInt(bytes.get());
    if (version != VERSION) {
      throw new IOException("it is of version " + version + ", and this release reads only version " + VERSION);
    }
    int length = bytes.getInt();
    int end = all.length - Integer.BYTES;
    if (bytes.getInt(end) != checksum(all) || length < 0 || length >= all.length - FIXED) {
      throw new IOException("it is damaged");
    }
    return new JobFile(new String(all, bytes.position(), length, UTF_8),
        Arrays.copyOfRange(all, bytes.position() + length, end));
  }

  /** Replaces the file at once. Only its owner may read it. */
  void write(Path file) throws IOException {
    byte[] name = user.getBytes(UTF_8);
    ByteBuffer bytes = ByteBuffer.allocate(FIXED + name.length + password.length);
    bytes.put(MAGIC).put(VERSION).putInt(name.length).put(name).put(password).putInt(checksum(bytes.array()));
    Path fresh = Files.createTempFile(file.getParent(), UNFINISHED, null,
        PosixFilePermissions.asFileAttribute(PosixFilePermissions.fromString("rw-------")));
    Files.move(Files.write(fresh, bytes.array()), file, StandardCopyOption.ATOMIC_MOVE);
  }

  private static int checksum(byte[] all) {
    CRC32 sum = new CRC32();
    sum.update(all, 0, all.length - Integer.BYTES);
    return (int) sum.getValue();
  }
}
