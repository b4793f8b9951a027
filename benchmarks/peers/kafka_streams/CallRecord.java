import java.time.Instant;

public class CallRecord {
  public String event_id, subscriber_id;
  public Instant time;
  public String service = "voice", direction = "out", outcome = "completed", call_type = "local";
  public double duration_s, fee;
  public long bytes;
}
