import java.nio.ByteBuffer;
import java.nio.FloatBuffer;

/** The 36 features of churnwatch's catalog, in its order. */
final class Features {
  static final int COUNT = 36;
  private static final int[] MONTHLY_MONEY = {Subscriber.BASE_FEES, Subscriber.LONG_DISTANCE_FEES, Subscriber.RECHARGED};
  private static final int[] TRENDS = {Subscriber.CALLS, Subscriber.BYTES, Subscriber.ACTIVE_DAYS};
  private static final int[] AGES = {
    Subscriber.ACTIVATED_DAY, Subscriber.ACTIVE_DAY, Subscriber.DAY, Subscriber.RECHARGE_DAY
  };

  static void write(ByteBuffer value, FloatBuffer row) {
    windowed(value, Subscriber.WEEK, row);
    windowed(value, Subscriber.MONTH, row);
    for (int counter : MONTHLY_MONEY) row.put((float) (month(value, counter) / 1e6));
    double outgoing = month(value, Subscriber.OUTGOING_CALLS);
    row.put(ratio(outgoing, month(value, Subscriber.CALLS) - outgoing));
    for (int counter : TRENDS) {
      row.put(ratio(Subscriber.get(value, Subscriber.WEEK, counter) * (30.0 / 7), month(value, counter)));
    }
    row.put(Float.NaN).put(Float.NaN); // call records carry no bills
    for (int fact : AGES) {
      int day = value.getInt(fact);
      row.put(day == Subscriber.NEVER ? Float.NaN : value.getInt(Subscriber.DAY) - day);
    }
    row.put(Float.NaN); // nor tickets
  }

  private static void windowed(ByteBuffer value, int window, FloatBuffer row) {
    double calls = Subscriber.get(value, window, Subscriber.CALLS);
    double dropped = Subscriber.get(value, window, Subscriber.DROPPED_CALLS);
    row.put((float) calls)
        .put((float) (Subscriber.get(value, window, Subscriber.CALL_MS) / 1e3))
        .put(Subscriber.get(value, window, Subscriber.SMS))
        .put((float) (Subscriber.get(value, window, Subscriber.BYTES) / 1e6))
        .put(Subscriber.get(value, window, Subscriber.ACTIVE_DAYS))
        .put((float) dropped)
        .put((float) (dropped / calls))
        .put(Subscriber.get(value, window, Subscriber.FAILED_CALLS))
        .put((float) (Subscriber.get(value, window, Subscriber.FEES) / 1e6))
        .put(Subscriber.get(value, window, Subscriber.RECHARGES))
        .put(Subscriber.get(value, window, Subscriber.TICKETS));
  }

  private static double month(ByteBuffer value, int counter) {
    return Subscriber.get(value, Subscriber.MONTH, counter);
  }

  private static float ratio(double part, double whole) {
    return whole > 0 ? (float) (Math.rint(part / whole * 1e4) / 1e4) : Float.NaN;
  }
}
