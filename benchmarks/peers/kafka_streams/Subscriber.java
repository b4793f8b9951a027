import com.dynatrace.hash4j.hashing.Hasher64;
import com.dynatrace.hash4j.hashing.Hashing;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.Arrays;
import org.apache.kafka.streams.state.KeyValueStore;

/** What one call record does to one subscriber's state. The bytes are laid out as in subscriber.py. */
final class Subscriber {
  static final int CALLS = 0, OUTGOING_CALLS = 1, DROPPED_CALLS = 2, FAILED_CALLS = 4, SMS = 5, RECHARGES = 6;
  static final int TICKETS = 7, ACTIVE_DAYS = 8, CALL_MS = 9, BYTES = 10, FEES = 11, BASE_FEES = 12;
  static final int LONG_DISTANCE_FEES = 13, RECHARGED = 14, COUNTS = 9, COUNTERS = 15, NEVER = -1;
  // Offsets in the header, in bytes.
  static final int DAY = 0, PROFILE = 4, ACTIVATED_DAY = 8, ACTIVE_DAY = 12, RECHARGE_DAY = 16, SPILL_DAY = 20;
  static final int BUCKET = 84, WEEK = 24, MONTH = WEEK + BUCKET, TODAY = MONTH + BUCKET, HEADER = TODAY + BUCKET;

  private static final int WINDOW_DAYS = 30, WEEK_DAYS = 7, LATENESS_DAYS = 7, MAX_CURRENT = HEADER + 200 * 8;
  private static final long HASH_BITS = (1L << 48) - 1;
  private static final Hasher64 HASHER = Hashing.komihash5_0();

  private final KeyValueStore<byte[], byte[]> current, days, spill;
  private final long[] change = new long[COUNTERS];

  Subscriber(
      KeyValueStore<byte[], byte[]> current, KeyValueStore<byte[], byte[]> days, KeyValueStore<byte[], byte[]> spill) {
    this.current = current;
    this.days = days;
    this.spill = spill;
  }

  /** Returns the value that the record leaves, or null for a repeat or a record that is too late. */
  ByteBuffer apply(byte[] key, CallRecord record) {
    int day = (int) Math.floorDiv(record.time.getEpochSecond(), 86_400L);
    byte[] stored = current.get(key);
    ByteBuffer old = stored == null ? blank(day) : wrap(stored);
    long digest = HASHER.hashCharsToLong(record.event_id);
    if (day < old.getInt(DAY) - LATENESS_DAYS || holds(old, HEADER, digest)) return null;
    int today = Math.max(day, old.getInt(DAY));
    boolean full = old.capacity() >= MAX_CURRENT;
    if (full || old.getInt(SPILL_DAY) >= today - LATENESS_DAYS) {
      byte[] shard = wrap(Arrays.copyOf(key, key.length + 2)).putShort(key.length, (short) (digest >>> 52)).array();
      ByteBuffer spilled = read(spill, shard, 0);
      if (holds(spilled, 0, digest)) return null;
      if (full) spill.put(shard, withRecentIds(spilled, 0, today, true, digest).array());
    }

    ByteBuffer value = withRecentIds(old, HEADER, today, !full, digest);
    if (full) value.putInt(SPILL_DAY, today);
    if (day > value.getInt(DAY)) slide(key, value, day);
    measure(record);
    if (change[ACTIVE_DAYS] > 0) value.putInt(ACTIVE_DAY, Math.max(day, value.getInt(ACTIVE_DAY)));
    if (day == today) {
      addChange(value, TODAY, value, true);
    } else {
      ByteBuffer ring = ring(key);
      addChange(ring, slot(day), value, today - day < WEEK_DAYS);
      days.put(key, ring.array());
    }
    current.put(key, value.array());
    return value;
  }

  static long get(ByteBuffer bytes, int row, int counter) {
    return counter < COUNTS
        ? Integer.toUnsignedLong(bytes.getInt(row + 4 * counter))
        : bytes.getLong(row + 8 * counter - 4 * COUNTS);
  }

  private static void add(ByteBuffer bytes, int row, int counter, long amount) {
    long sum = get(bytes, row, counter) + amount;
    if (counter < COUNTS) bytes.putInt(row + 4 * counter, (int) sum);
    else bytes.putLong(row + 8 * counter - 4 * COUNTS, sum);
  }

  private void measure(CallRecord record) {
    Arrays.fill(change, 0);
    int outgoing = record.direction.equals("out") ? 1 : 0;
    change[FEES] = (long) Math.rint(record.fee * 1e6);
    change[BYTES] = record.bytes;
    change[ACTIVE_DAYS] = outgoing;
    if (!record.call_type.equals("local")) change[LONG_DISTANCE_FEES] = change[FEES];
    if (record.service.equals("sms")) change[SMS] = outgoing;
    if (!record.service.equals("voice") || record.outcome.equals("missed")) return;
    if (record.outcome.equals("failed")) {
      change[FAILED_CALLS] = 1;
      return;
    }
    change[CALLS] = 1;
    change[OUTGOING_CALLS] = outgoing;
    change[CALL_MS] = (long) Math.rint(record.duration_s * 1000);
    change[DROPPED_CALLS] = record.outcome.equals("dropped") ? 1 : 0;
  }

  private void addChange(ByteBuffer buckets, int bucket, ByteBuffer value, boolean inWeek) {
    if (get(buckets, bucket, ACTIVE_DAYS) > 0) change[ACTIVE_DAYS] = 0;
    for (int counter = 0; counter < COUNTERS; counter++) {
      if (change[counter] == 0) continue;
      add(buckets, bucket, counter, change[counter]);
      add(value, MONTH, counter, change[counter]);
      if (inWeek) add(value, WEEK, counter, change[counter]);
    }
  }

  private void slide(byte[] key, ByteBuffer value, int day) {
    ByteBuffer ring = ring(key);
    int closed = value.getInt(DAY);
    ring.put(slot(closed), value, TODAY, BUCKET);
    Arrays.fill(value.array(), TODAY, HEADER, (byte) 0);
    for (int step = closed + 1; step <= Math.min(day, closed + WINDOW_DAYS); step++) {
      for (int counter = 0; counter < COUNTERS; counter++) {
        add(value, WEEK, counter, -get(ring, slot(step - WEEK_DAYS), counter));
        add(value, MONTH, counter, -get(ring, slot(step), counter));
      }
      Arrays.fill(ring.array(), slot(step), slot(step) + BUCKET, (byte) 0);
    }
    value.putInt(DAY, day);
    days.put(key, ring.array());
  }

  private ByteBuffer ring(byte[] key) {
    return read(days, key, WINDOW_DAYS * BUCKET);
  }

  private static int slot(int day) {
    return Math.floorMod(day, WINDOW_DAYS) * BUCKET;
  }

  private static boolean holds(ByteBuffer ids, int start, long digest) {
    for (int at = start; at < ids.capacity(); at += 8) {
      if (((ids.getLong(at) ^ digest) & HASH_BITS) == 0) return true;
    }
    return false;
  }

  /** A copy without the ids that are too old, and perhaps with one more. */
  private static ByteBuffer withRecentIds(ByteBuffer old, int start, int today, boolean append, long digest) {
    int first = start;
    while (first < old.capacity() && old.getLong(first) >>> 48 < today - LATENESS_DAYS) first += 8;
    int kept = old.capacity() - first;
    ByteBuffer copy = wrap(new byte[start + kept + (append ? 8 : 0)]).put(0, old, 0, start).put(start, old, first, kept);
    return append ? copy.putLong(start + kept, digest & HASH_BITS | (long) today << 48) : copy;
  }

  private static ByteBuffer blank(int day) {
    ByteBuffer value = wrap(new byte[HEADER]).putInt(DAY, day);
    for (int fact = ACTIVATED_DAY; fact <= SPILL_DAY; fact += 4) value.putInt(fact, NEVER);
    return value;
  }

  private static ByteBuffer read(KeyValueStore<byte[], byte[]> store, byte[] key, int blankSize) {
    byte[] stored = store.get(key);
    return wrap(stored == null ? new byte[blankSize] : stored);
  }

  private static ByteBuffer wrap(byte[] bytes) {
    return ByteBuffer.wrap(bytes).order(ByteOrder.LITTLE_ENDIAN);
  }
}
