"""Every metric's name. On hot paths, count once a batch."""

from prometheus_client import Counter, Gauge, Histogram

ACCEPTED = Counter("heliograph_accepted", "Submits and requests stored", ["customer", "protocol"])
REFUSED = Counter("heliograph_refused", "Submits and requests refused", ["customer", "reason"])
CHARGED = Counter("heliograph_charged", "Money charged for messages", ["customer", "currency"])
REFUNDED = Counter("heliograph_refunded", "Money given back for messages that never left", ["customer", "currency"])
UNPAID = Counter("heliograph_unpaid", "Accepted messages that credit or a cap then stopped", ["customer", "reason"])
FAILED_LOGINS = Counter("heliograph_failed_logins", "Logins refused")
LIMIT_REFUSALS = Counter("heliograph_limit_refusals", "Logins and messages that a limit refused", ["customer", "limit"])
SECOND_PASSWORD_LOGINS = Counter("heliograph_second_password_logins", "Logins by a second_password", ["customer"])
HTTP_CUT_OFF = Counter("heliograph_http_cut_off", "HTTP connections closed for breaking a limit", ["reason"])
HANDSHAKES_FAILED = Counter("heliograph_handshakes_failed", "PROXY headers and TLS handshakes failed", ["reason"])
STORE_SECONDS = Histogram("heliograph_store_seconds", "Time for Kafka to store a batch of submits")
CUSTOMER_BINDS = Gauge("heliograph_customer_binds", "Customers' binds on this node", ["customer"])
SUBMITS = Counter("heliograph_submits", "submit_sm sent to providers", ["provider"])
SUBMIT_ERRORS = Counter("heliograph_submit_errors", "submit_sm refused or unanswered", ["provider", "status"])
WAITED_FOR_RECIPIENT = Counter(
    "heliograph_waited_for_recipient", "Messages that waited for a recipient that alone is refused", ["provider"]
)
PROVIDER_BOUND = Gauge("heliograph_provider_binds", "Open binds to providers on this node", ["provider"])
RECEIVED = Counter("heliograph_received", "Receipts and replies stored from providers", ["provider"])
REPLIES_RECEIVED = Counter("heliograph_replies_received", "Replies and parts of replies from providers", ["provider"])
UNMAPPED_STATES = Counter("heliograph_unmapped_states", "Receipts whose state nothing maps", ["provider", "state"])
MALFORMED = Counter("heliograph_malformed_pdus", "Faulty receipts and replies from providers", ["provider", "fault"])
CALLBACKS_REFUSED = Counter("heliograph_callbacks_refused", "HTTP providers' calls refused", ["provider", "reason"])
BAD_SIGNATURES = Gauge("heliograph_bad_signatures", "Wrongly signed calls since the last good one", ["provider"])
OPT_OUT_REPLIES = Counter("heliograph_opt_out_replies", "Replies that said STOP or START", ["customer", "wish"])
OPT_OUTS = Gauge("heliograph_opt_outs", "Numbers on all opt-out lists")
OPT_OUTS_OFFSET = Gauge("heliograph_opt_outs_offset", "How far this node has read the topic opt-outs")
OPT_OUT_CHANGES = Counter("heliograph_opt_out_changes", "Numbers added or removed over HTTP", ["customer", "change"])
ANSWERS = Counter("heliograph_answers", "Automatic answers to replies", ["customer", "result"])
DELIVERIES = Counter("heliograph_deliveries", "Tries to reach a customer", ["customer", "way", "result"])
OUTCOMES = Counter("heliograph_outcomes", "Final statuses recorded", ["provider", "status"])
ORPHANS = Counter("heliograph_orphan_receipts", "Receipts that expired without matching a message")
AMBIGUOUS = Counter("heliograph_ambiguous_receipts", "Final receipts that fitted several messages", ["account"])
RESTORES = Counter("heliograph_database_restores", "Times a tracker found the database behind what it had tracked")
REPEATS = Counter("heliograph_repeats_dropped", "Replayed records and repeated idempotency keys dropped")
DEAD_LETTERS = Counter("heliograph_dead_letters", "Records set aside", ["topic"])
LOST = Counter("heliograph_records_lost", "Records that Kafka deleted before they were read", ["topic"])
RESTARTS = Counter("heliograph_task_restarts", "Tasks that failed and were restarted", ["kind"])
FENCED = Counter("heliograph_fenced", "Times this node's lease ran out")
QUEUE_DEPTH = Gauge("heliograph_queue_depth", "Records waiting for this node", ["topic"])
TRACES = Gauge("heliograph_traces", "Traces that run on this node")
SLOWED = Counter("heliograph_slowed", "Messages whose answers were delayed because of overload", ["customer"])
STAGE_DELAY = Gauge("heliograph_stage_delay_seconds", "How far this node's slowest stage is behind for want of CPU")
SENDER_LIMIT = Gauge("heliograph_sender_limit", "Messages a second that overload allows any one customer, or 0")
DISK_FREE = Gauge("heliograph_disk_free_bytes", "Free space on a disk that this node watches", ["holds", "place"])
DISK_FULL = Gauge("heliograph_disk_full", "1 while new messages are refused because a disk is nearly full")
DEMOTED = Gauge(
    "heliograph_provider_below_floor",
    "1 while a provider is below a quality floor. An empty label stands for all",
    ["provider", "country", "customer"],
)
PUMPING = Gauge("heliograph_pumping_messages", "Messages of suspected pumping", ["customer", "country", "kind"])
READY = Gauge("heliograph_ready", "1 while /readyz passes")
LOOP_STALLS = Histogram(
    "heliograph_loop_stall_seconds",
    "Times the event loop ran late by 20 ms or more, by how much",
    buckets=(0.05, 0.1, 0.25, 0.5, 1, 3, 10),
)
TRANSLITERATED = Counter("heliograph_transliterated", "Messages brought into the GSM alphabet", ["customer"])
PARTIAL_REPLIES = Counter("heliograph_partial_replies", "Replies passed on with parts missing", ["provider"])
SCHEDULED = Gauge("heliograph_scheduled", "Messages that wait for their time in this node's part of the schedule")
SCHEDULE_LATENESS = Histogram(
    "heliograph_schedule_lateness_seconds",
    "How long after their time scheduled messages were released",
    buckets=(0.25, 1, 2, 10, 60, 600),
)
HELD = Counter("heliograph_held", "Messages that a hold took out of a provider's queue", ["customer"])
CANCEL_REQUESTS = Counter("heliograph_cancel_requests", "Requests to cancel or replace", ["action", "result"])
