--
-- PostgreSQL database dump
--

\restrict pgHgCNvf6TUhiEHqdwtqcNedpJMgjKJefU0O2QLxWGmhXJZdynN398aRBNcbA2m

-- Dumped from database version 18.6
-- Dumped by pg_dump version 18.6

SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET transaction_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;

SET default_tablespace = '';

SET default_table_access_method = heap;

--
-- Name: _sqlx_migrations; Type: TABLE; Schema: public; Owner: glovebox
--

CREATE TABLE public._sqlx_migrations (
    version bigint NOT NULL,
    description text NOT NULL,
    installed_on timestamp with time zone DEFAULT now() NOT NULL,
    success boolean NOT NULL,
    checksum bytea NOT NULL,
    execution_time bigint NOT NULL
);


ALTER TABLE public._sqlx_migrations OWNER TO glovebox;

--
-- Name: api_tokens; Type: TABLE; Schema: public; Owner: glovebox
--

CREATE TABLE public.api_tokens (
    id text NOT NULL,
    user_id text NOT NULL,
    name text NOT NULL,
    hash text NOT NULL,
    created_at bigint NOT NULL,
    expires_at bigint NOT NULL,
    last_used_at bigint DEFAULT 0 NOT NULL
);


ALTER TABLE public.api_tokens OWNER TO glovebox;

--
-- Name: attachments; Type: TABLE; Schema: public; Owner: glovebox
--

CREATE TABLE public.attachments (
    session_id text NOT NULL,
    name text NOT NULL,
    blob_key text NOT NULL,
    size bigint NOT NULL,
    version bigint NOT NULL,
    image text DEFAULT ''::text NOT NULL
);


ALTER TABLE public.attachments OWNER TO glovebox;

--
-- Name: audit; Type: TABLE; Schema: public; Owner: glovebox
--

CREATE TABLE public.audit (
    id bigint NOT NULL,
    at bigint NOT NULL,
    user_id text NOT NULL,
    actor text NOT NULL,
    session_id text NOT NULL,
    action text NOT NULL,
    detail text NOT NULL
);


ALTER TABLE public.audit OWNER TO glovebox;

--
-- Name: audit_id_seq; Type: SEQUENCE; Schema: public; Owner: glovebox
--

ALTER TABLE public.audit ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME public.audit_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);


--
-- Name: browser_sessions; Type: TABLE; Schema: public; Owner: glovebox
--

CREATE TABLE public.browser_sessions (
    id_hash text NOT NULL,
    data text NOT NULL,
    expires_at bigint NOT NULL
);


ALTER TABLE public.browser_sessions OWNER TO glovebox;

--
-- Name: calls; Type: TABLE; Schema: public; Owner: glovebox
--

CREATE TABLE public.calls (
    id text NOT NULL,
    server_id text NOT NULL,
    request text NOT NULL,
    taken boolean DEFAULT false NOT NULL,
    answer text,
    created_at timestamp with time zone DEFAULT now() NOT NULL
);


ALTER TABLE public.calls OWNER TO glovebox;

--
-- Name: credentials; Type: TABLE; Schema: public; Owner: glovebox
--

CREATE TABLE public.credentials (
    user_id text NOT NULL,
    name text NOT NULL,
    sealed bytea NOT NULL,
    refresh_at bigint,
    leased_until bigint DEFAULT 0 NOT NULL
);


ALTER TABLE public.credentials OWNER TO glovebox;

--
-- Name: events; Type: TABLE; Schema: public; Owner: glovebox
--

CREATE TABLE public.events (
    session_id text NOT NULL,
    seq bigint NOT NULL,
    body text NOT NULL,
    memo text,
    words text DEFAULT ''::text NOT NULL,
    mark text DEFAULT ''::text NOT NULL
);


ALTER TABLE public.events OWNER TO glovebox;

--
-- Name: idempotency_keys; Type: TABLE; Schema: public; Owner: glovebox
--

CREATE TABLE public.idempotency_keys (
    session_id text NOT NULL,
    name text NOT NULL,
    seq bigint NOT NULL
);


ALTER TABLE public.idempotency_keys OWNER TO glovebox;

--
-- Name: memories; Type: TABLE; Schema: public; Owner: glovebox
--

CREATE TABLE public.memories (
    user_id text NOT NULL,
    project text NOT NULL,
    notes text NOT NULL
);


ALTER TABLE public.memories OWNER TO glovebox;

--
-- Name: open_approvals; Type: TABLE; Schema: public; Owner: glovebox
--

CREATE TABLE public.open_approvals (
    session_id text NOT NULL,
    approval_id text NOT NULL,
    first_seq bigint NOT NULL
);


ALTER TABLE public.open_approvals OWNER TO glovebox;

--
-- Name: open_jobs; Type: TABLE; Schema: public; Owner: glovebox
--

CREATE TABLE public.open_jobs (
    session_id text NOT NULL,
    job_id text NOT NULL,
    first_seq bigint NOT NULL
);


ALTER TABLE public.open_jobs OWNER TO glovebox;

--
-- Name: open_turns; Type: TABLE; Schema: public; Owner: glovebox
--

CREATE TABLE public.open_turns (
    session_id text NOT NULL,
    turn_id text NOT NULL,
    first_seq bigint NOT NULL
);


ALTER TABLE public.open_turns OWNER TO glovebox;

--
-- Name: sandboxes; Type: TABLE; Schema: public; Owner: glovebox
--

CREATE TABLE public.sandboxes (
    name text NOT NULL,
    session_id text NOT NULL,
    pool text NOT NULL,
    state text NOT NULL,
    attachments_version bigint DEFAULT 0 NOT NULL,
    rolled_back_at text,
    last_used_at bigint NOT NULL,
    reserved_until bigint DEFAULT 0 NOT NULL
);


ALTER TABLE public.sandboxes OWNER TO glovebox;

--
-- Name: saved_files; Type: TABLE; Schema: public; Owner: glovebox
--

CREATE TABLE public.saved_files (
    session_id text NOT NULL,
    id text NOT NULL,
    path text NOT NULL,
    size bigint NOT NULL,
    digest text NOT NULL,
    image text NOT NULL,
    stamp text NOT NULL,
    is_current bigint NOT NULL,
    saved_at bigint NOT NULL
);


ALTER TABLE public.saved_files OWNER TO glovebox;

--
-- Name: servers; Type: TABLE; Schema: public; Owner: glovebox
--

CREATE TABLE public.servers (
    id text NOT NULL,
    expires_at timestamp with time zone NOT NULL,
    draining boolean DEFAULT false NOT NULL,
    unshareable text NOT NULL,
    link_hash text NOT NULL
);


ALTER TABLE public.servers OWNER TO glovebox;

--
-- Name: sessions; Type: TABLE; Schema: public; Owner: glovebox
--

CREATE TABLE public.sessions (
    id text NOT NULL,
    owner_id text NOT NULL,
    project text NOT NULL,
    title text NOT NULL,
    model text NOT NULL,
    archived bigint DEFAULT 0 NOT NULL,
    last_seq bigint DEFAULT 0 NOT NULL,
    created_at bigint NOT NULL,
    updated_at bigint NOT NULL,
    words text DEFAULT ''::text NOT NULL,
    is_indexed bigint DEFAULT 0 NOT NULL,
    holder text DEFAULT ''::text NOT NULL,
    fence bigint DEFAULT 0 NOT NULL,
    task text DEFAULT ''::text NOT NULL
);


ALTER TABLE public.sessions OWNER TO glovebox;

--
-- Name: settings; Type: TABLE; Schema: public; Owner: glovebox
--

CREATE TABLE public.settings (
    name text NOT NULL,
    value text NOT NULL
);


ALTER TABLE public.settings OWNER TO glovebox;

--
-- Name: shares; Type: TABLE; Schema: public; Owner: glovebox
--

CREATE TABLE public.shares (
    session_id text NOT NULL,
    id text NOT NULL,
    audience text NOT NULL,
    name text NOT NULL
);


ALTER TABLE public.shares OWNER TO glovebox;

--
-- Name: spending; Type: TABLE; Schema: public; Owner: glovebox
--

CREATE TABLE public.spending (
    user_id text NOT NULL,
    day bigint NOT NULL,
    session_id text NOT NULL,
    tokens bigint NOT NULL,
    micro_cost bigint NOT NULL
);


ALTER TABLE public.spending OWNER TO glovebox;

--
-- Name: steps; Type: TABLE; Schema: public; Owner: glovebox
--

CREATE TABLE public.steps (
    sandbox text NOT NULL,
    call_id text NOT NULL,
    "position" bigint NOT NULL,
    checkpoint text NOT NULL,
    label text,
    changed bigint DEFAULT 0 NOT NULL,
    attachments_version bigint NOT NULL
);


ALTER TABLE public.steps OWNER TO glovebox;

--
-- Name: task_visits; Type: TABLE; Schema: public; Owner: glovebox
--

CREATE TABLE public.task_visits (
    sandbox text NOT NULL,
    session_id text NOT NULL,
    attachments_version bigint NOT NULL
);


ALTER TABLE public.task_visits OWNER TO glovebox;

--
-- Name: tasks; Type: TABLE; Schema: public; Owner: glovebox
--

CREATE TABLE public.tasks (
    owner_id text NOT NULL,
    project text NOT NULL,
    name text NOT NULL,
    sandbox text NOT NULL,
    pool text NOT NULL,
    created_at bigint NOT NULL,
    last_used_at bigint NOT NULL
);


ALTER TABLE public.tasks OWNER TO glovebox;

--
-- Name: users; Type: TABLE; Schema: public; Owner: glovebox
--

CREATE TABLE public.users (
    id text NOT NULL,
    issuer text NOT NULL,
    subject text NOT NULL,
    login text NOT NULL,
    profile text NOT NULL,
    epoch bigint DEFAULT 0 NOT NULL,
    disabled bigint DEFAULT 0 NOT NULL,
    created_at bigint NOT NULL
);


ALTER TABLE public.users OWNER TO glovebox;

--
-- Data for Name: _sqlx_migrations; Type: TABLE DATA; Schema: public; Owner: glovebox
--

COPY public._sqlx_migrations (version, description, installed_on, success, checksum, execution_time) FROM stdin;
1	initial	2026-12-29 17:28:08.203038+00	t	\\xfaf3656e5a8795872586bcdf94daa14c5f8d251bde7c5295b1e6f09586dadd2078725f0b1d8c2e3e66587453af28be7f	24867457
2	teams	2026-12-29 17:28:08.22892+00	t	\\x953e83564591da51ff32730bb78d8e5e777dd37ca94e192588af3edef99c3291e061a65dc17fd58a402d9237da3e5f86	14617300
3	servers	2026-12-29 17:28:08.244231+00	t	\\x79305ca17a2ac6c2298c1000308b46770444fbbca78ac96303bb042af5b8fced07f9caa18ed0f888cc5da760678fdc43	6179402
4	tasks	2026-12-29 17:28:08.250873+00	t	\\x3e59dde3677f50fbb86d60385bef12a3ababef534eda369d632a0267f138959eb2cbbfd205abf7e3e8a05a24d73a2580	5724238
\.


--
-- Data for Name: api_tokens; Type: TABLE DATA; Schema: public; Owner: glovebox
--

COPY public.api_tokens (id, user_id, name, hash, created_at, expires_at, last_used_at) FROM stdin;
fpba96dbsuc4m1h2	sbanuad807sno6kk	test	d7ca7561cb93a7d7ac304ba63fd6a73a9beba53ce40ad80900a4410436c71dd8	1798565289296	1806341289296	0
\.


--
-- Data for Name: attachments; Type: TABLE DATA; Schema: public; Owner: glovebox
--

COPY public.attachments (session_id, name, blob_key, size, version, image) FROM stdin;
gt0jt0ouvph5l2f3	a.log	gt0jt0ouvph5l2f3/rip4t18cnufh9t7o	20	1	
\.


--
-- Data for Name: audit; Type: TABLE DATA; Schema: public; Owner: glovebox
--

COPY public.audit (id, at, user_id, actor, session_id, action, detail) FROM stdin;
1	1798565289254	sbanuad807sno6kk	local		sign_in	{"login":"local"}
2	1798565289296	sbanuad807sno6kk	local		token_created	{"token_id":"fpba96dbsuc4m1h2","name":"test"}
3	1798565289351	sbanuad807sno6kk	local	71g7kb4sp4d7j92s	command	{"call_id":"call_rv92rfe97a9pf4mm","tool":"bash","command":"echo kept > out/kept"}
4	1798565290108	sbanuad807sno6kk	local	gt0jt0ouvph5l2f3	command	{"call_id":"call_m2okies87h7rfi62","tool":"bash","command":"echo pool 7 > out/found"}
5	1798565290287	sbanuad807sno6kk	local	gt0jt0ouvph5l2f3	command	{"call_id":"call_j0ktmvoq1gvve4bb","tool":"bash","command":"seq 3000"}
\.


--
-- Data for Name: browser_sessions; Type: TABLE DATA; Schema: public; Owner: glovebox
--

COPY public.browser_sessions (id_hash, data, expires_at) FROM stdin;
a9e3ede5192d2439e0dfe5b778158798022c3da2560cb5b94dbba15975677781	{"user":{"user_id":"sbanuad807sno6kk","epoch":0},"expires":1799170089}	1799170089000
\.


--
-- Data for Name: calls; Type: TABLE DATA; Schema: public; Owner: glovebox
--

COPY public.calls (id, server_id, request, taken, answer, created_at) FROM stdin;
\.


--
-- Data for Name: credentials; Type: TABLE DATA; Schema: public; Owner: glovebox
--

COPY public.credentials (user_id, name, sealed, refresh_at, leased_until) FROM stdin;
sbanuad807sno6kk	personal:key	\\xa99ab35aa1012f0ccea35e70d720a35a7d4b413421e2d515a25e7df3d2d07a1e7e626ae40bed26648a58235ac2477c3a5b19039aac65c5020c6771474269cc14b95d3b44d0b0ca88068b823703d2de99f97472b5aad8cba3fc74f2c3aac140d66eb66b6bd39973a0bec7f102330efc0ac7401d93e999c7780a846390bc47d7a05094e863691896962bb98cff72f8de33ad6407d7b92df21436cd44aae867218f	\N	0
\.


--
-- Data for Name: events; Type: TABLE DATA; Schema: public; Owner: glovebox
--

COPY public.events (session_id, seq, body, memo, words, mark) FROM stdin;
71g7kb4sp4d7j92s	1	{"seq":1,"at":"2026-12-29T17:28:09.338Z","type":"user_message","text":"!echo kept > out/kept","turn_id":"turn_c27v2mojne0leh83","actor":"local"}	\N	!echo kept > out/kept	
71g7kb4sp4d7j92s	2	{"seq":2,"at":"2026-12-29T17:28:09.347Z","type":"tool_started","call_id":"call_rv92rfe97a9pf4mm","tool":"bash","input":{"command":"echo kept > out/kept"},"turn_id":"turn_c27v2mojne0leh83","actor":"local"}	{"provider_call_id":""}	echo kept > out/kept	
71g7kb4sp4d7j92s	3	{"seq":3,"at":"2026-12-29T17:28:09.480Z","type":"sandbox_created","sources":[],"warnings":[]}	\N		
71g7kb4sp4d7j92s	4	{"seq":4,"at":"2026-12-29T17:28:09.566Z","type":"file_saved","file_id":"cve5128e03ogk9nu","path":"kept","size":5}	\N	kept	
71g7kb4sp4d7j92s	5	{"seq":5,"at":"2026-12-29T17:28:09.572Z","type":"tool_finished","call_id":"call_rv92rfe97a9pf4mm","output":"[No output.]","is_error":false,"exit_code":0,"undoable":true,"changes":{"files":[{"path":"/workspace/out/kept","kind":"added","diff":"@@ -0,0 +1 @@\\n+kept\\n"}],"truncated":false},"duration_ms":219,"turn_id":"turn_c27v2mojne0leh83"}	\N	[no output.]	
71g7kb4sp4d7j92s	6	{"seq":6,"at":"2026-12-29T17:28:09.574Z","type":"turn_finished","reason":"done","turn_id":"turn_c27v2mojne0leh83"}	\N		
71g7kb4sp4d7j92s	7	{"seq":7,"at":"2026-12-29T17:28:09.591Z","type":"user_message","text":"The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. ","turn_id":"turn_9l2n4fops773n3gb","actor":"local"}	\N	the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. 	
71g7kb4sp4d7j92s	8	{"seq":8,"at":"2026-12-29T17:28:09.619Z","type":"assistant_message","text":"Done.","item_id":"item_t6scd2gaptqkqjjd","turn_id":"turn_9l2n4fops773n3gb"}	{"reply":{"saw_seq":7,"thinking":{"model":"anthropic/scripted","blocks":[{"ThoughtSignature":"6a384c36f25054b2e403d89597c9f1ce47b333a51b7a0f73b13dee5ece3aea98"},{"ReasoningContent":"Hmm."}]}}}	done.	
71g7kb4sp4d7j92s	9	{"seq":9,"at":"2026-12-29T17:28:09.621Z","type":"turn_finished","reason":"done","usage":{"input_tokens":1000,"cached_tokens":0,"output_tokens":100},"turn_id":"turn_9l2n4fops773n3gb"}	\N		
71g7kb4sp4d7j92s	10	{"seq":10,"at":"2026-12-29T17:28:09.638Z","type":"user_message","text":"The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. ","turn_id":"turn_82k8t2v6gfucelqc","actor":"local"}	\N	the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. 	
71g7kb4sp4d7j92s	11	{"seq":11,"at":"2026-12-29T17:28:09.665Z","type":"assistant_message","text":"Done.","item_id":"item_2agei9pr0v5oniem","turn_id":"turn_82k8t2v6gfucelqc"}	{"reply":{"saw_seq":10,"thinking":{"model":"anthropic/scripted","blocks":[{"ThoughtSignature":"4f0b59e075b99bd2961f7bdd68e9c06011f2f02ad205a50b83285be5cd406cdc"},{"ReasoningContent":"Hmm."}]}}}	done.	
71g7kb4sp4d7j92s	12	{"seq":12,"at":"2026-12-29T17:28:09.668Z","type":"turn_finished","reason":"done","usage":{"input_tokens":1000,"cached_tokens":0,"output_tokens":100},"turn_id":"turn_82k8t2v6gfucelqc"}	\N		
71g7kb4sp4d7j92s	13	{"seq":13,"at":"2026-12-29T17:28:09.684Z","type":"user_message","text":"The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. ","turn_id":"turn_npcvkj0a7sup5p4c","actor":"local"}	\N	the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. 	
71g7kb4sp4d7j92s	14	{"seq":14,"at":"2026-12-29T17:28:09.714Z","type":"assistant_message","text":"Done.","item_id":"item_aahrbtnu0e14aufg","turn_id":"turn_npcvkj0a7sup5p4c"}	{"reply":{"saw_seq":13,"thinking":{"model":"anthropic/scripted","blocks":[{"ThoughtSignature":"807c5b2f339000e075cf9973e683462310c67e5d9b2207803626b119025ebe39"},{"ReasoningContent":"Hmm."}]}}}	done.	
71g7kb4sp4d7j92s	15	{"seq":15,"at":"2026-12-29T17:28:09.717Z","type":"turn_finished","reason":"done","usage":{"input_tokens":1000,"cached_tokens":0,"output_tokens":100},"turn_id":"turn_npcvkj0a7sup5p4c"}	\N		
71g7kb4sp4d7j92s	16	{"seq":16,"at":"2026-12-29T17:28:09.732Z","type":"user_message","text":"The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. ","turn_id":"turn_3bg202s2s5sqn1k6","actor":"local"}	\N	the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. 	
71g7kb4sp4d7j92s	17	{"seq":17,"at":"2026-12-29T17:28:09.765Z","type":"assistant_message","text":"Done.","item_id":"item_6vigdk2uvft695v1","turn_id":"turn_3bg202s2s5sqn1k6"}	{"reply":{"saw_seq":16,"thinking":{"model":"anthropic/scripted","blocks":[{"ThoughtSignature":"550bd207079959c300b33105a8784ac41e7c9b2db6e2639f36627099921e1ca5"},{"ReasoningContent":"Hmm."}]}}}	done.	
71g7kb4sp4d7j92s	18	{"seq":18,"at":"2026-12-29T17:28:09.767Z","type":"turn_finished","reason":"done","usage":{"input_tokens":1000,"cached_tokens":0,"output_tokens":100},"turn_id":"turn_3bg202s2s5sqn1k6"}	\N		
71g7kb4sp4d7j92s	19	{"seq":19,"at":"2026-12-29T17:28:09.780Z","type":"user_message","text":"The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. ","turn_id":"turn_rehtkbhedrjbu3cj","actor":"local"}	\N	the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. 	
71g7kb4sp4d7j92s	20	{"seq":20,"at":"2026-12-29T17:28:09.816Z","type":"assistant_message","text":"Done.","item_id":"item_7u8bfu1joai4a1se","turn_id":"turn_rehtkbhedrjbu3cj"}	{"reply":{"saw_seq":19,"thinking":{"model":"anthropic/scripted","blocks":[{"ThoughtSignature":"a5c34a0f03b6c67aed7f9ddb18c71253ea8f7a7afcad32b9ef5b8a404ea176ea"},{"ReasoningContent":"Hmm."}]}}}	done.	
71g7kb4sp4d7j92s	21	{"seq":21,"at":"2026-12-29T17:28:09.818Z","type":"turn_finished","reason":"done","usage":{"input_tokens":1000,"cached_tokens":0,"output_tokens":100},"turn_id":"turn_rehtkbhedrjbu3cj"}	\N		
71g7kb4sp4d7j92s	22	{"seq":22,"at":"2026-12-29T17:28:09.831Z","type":"user_message","text":"The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. ","turn_id":"turn_lnj333f2f08ischu","actor":"local"}	\N	the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. 	
71g7kb4sp4d7j92s	23	{"seq":23,"at":"2026-12-29T17:28:09.889Z","type":"compacted","summary":"The queue grows.\\n\\nThe latest request, as it was written:\\nThe queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. T\\n[… Cut here to save room. …]\\n The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. ","through_seq":22,"turn_id":"turn_lnj333f2f08ischu"}	{"needed_after":21}		summary
71g7kb4sp4d7j92s	24	{"seq":24,"at":"2026-12-29T17:28:09.891Z","type":"assistant_message","text":"Done.","item_id":"item_bsksv5a03qutvgjh","turn_id":"turn_lnj333f2f08ischu"}	{"reply":{"saw_seq":22,"thinking":{"model":"anthropic/scripted","blocks":[{"ThoughtSignature":"d8b20edbfb7577cba51e49eb67340e9a1ff0ea084865b9f87a842df4f59b855d"},{"ReasoningContent":"Hmm."}]}}}	done.	
71g7kb4sp4d7j92s	27	{"seq":27,"at":"2026-12-29T17:28:09.936Z","type":"assistant_message","text":"Done.","item_id":"item_f8auvm8vh7je0cnb","turn_id":"turn_o3cqvq6rij95qml4"}	{"reply":{"saw_seq":26,"thinking":{"model":"anthropic/scripted","blocks":[{"ThoughtSignature":"2526faa432fcdc1963adde4fadbda82022e8c36956fc7fc4cd05a7f5db25b080"},{"ReasoningContent":"Hmm."}]}}}	done.	
71g7kb4sp4d7j92s	31	{"seq":31,"at":"2026-12-29T17:28:09.982Z","type":"turn_finished","reason":"done","usage":{"input_tokens":1000,"cached_tokens":0,"output_tokens":100},"turn_id":"turn_ce3na60j9ft2s1u9"}	\N		
71g7kb4sp4d7j92s	25	{"seq":25,"at":"2026-12-29T17:28:09.894Z","type":"turn_finished","reason":"done","usage":{"input_tokens":3000,"cached_tokens":0,"output_tokens":300},"turn_id":"turn_lnj333f2f08ischu"}	\N		
71g7kb4sp4d7j92s	28	{"seq":28,"at":"2026-12-29T17:28:09.938Z","type":"turn_finished","reason":"done","usage":{"input_tokens":1000,"cached_tokens":0,"output_tokens":100},"turn_id":"turn_o3cqvq6rij95qml4"}	\N		
gt0jt0ouvph5l2f3	1	{"seq":1,"at":"2026-12-29T17:28:10.003Z","type":"attachment_added","name":"a.log","size":20,"actor":"local"}	\N	a.log	
gt0jt0ouvph5l2f3	5	{"seq":5,"at":"2026-12-29T17:28:10.061Z","type":"sandbox_created","sources":[],"warnings":[]}	\N		
gt0jt0ouvph5l2f3	16	{"seq":16,"at":"2026-12-29T17:28:10.266Z","type":"turn_finished","reason":"done","usage":{"input_tokens":5000,"cached_tokens":0,"output_tokens":500},"turn_id":"turn_m683uun8gaa6k9s6"}	\N		
71g7kb4sp4d7j92s	26	{"seq":26,"at":"2026-12-29T17:28:09.907Z","type":"user_message","text":"The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. ","turn_id":"turn_o3cqvq6rij95qml4","actor":"local"}	\N	the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. 	
71g7kb4sp4d7j92s	29	{"seq":29,"at":"2026-12-29T17:28:09.951Z","type":"user_message","text":"The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. The queue is long. ","turn_id":"turn_ce3na60j9ft2s1u9","actor":"local"}	\N	the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. the queue is long. 	
gt0jt0ouvph5l2f3	7	{"seq":7,"at":"2026-12-29T17:28:10.106Z","type":"tool_started","call_id":"call_m2okies87h7rfi62","tool":"bash","input":{"command":"echo pool 7 > out/found"},"turn_id":"turn_m683uun8gaa6k9s6","actor":"local"}	{"reply":{"saw_seq":6,"thinking":{"model":"anthropic/scripted","blocks":[{"ThoughtSignature":"514b7c08dca05af34e702248162e00511f9a6e13aae0c749795719b29776e87a"},{"ReasoningContent":"Hmm."}]}},"provider_call_id":"c0"}	echo pool 7 > out/found	
gt0jt0ouvph5l2f3	18	{"seq":18,"at":"2026-12-29T17:28:10.286Z","type":"tool_started","call_id":"call_j0ktmvoq1gvve4bb","tool":"bash","input":{"command":"seq 3000"},"turn_id":"turn_ua9d7mdsr4m80t6q","actor":"local"}	{"provider_call_id":""}	seq 3000	
gt0jt0ouvph5l2f3	21	{"seq":21,"at":"2026-12-29T17:28:10.399Z","type":"undone","call_id":"call_j0ktmvoq1gvve4bb","undo_id":"undo_4qvfp5598i3hm2lp","actor":"local"}	\N		
gt0jt0ouvph5l2f3	22	{"seq":22,"at":"2026-12-29T17:28:10.411Z","type":"archived","actor":"local"}	\N		
71g7kb4sp4d7j92s	30	{"seq":30,"at":"2026-12-29T17:28:09.979Z","type":"assistant_message","text":"Done.","item_id":"item_n5bsdb59m0di5fdu","turn_id":"turn_ce3na60j9ft2s1u9"}	{"reply":{"saw_seq":29,"thinking":{"model":"anthropic/scripted","blocks":[{"ThoughtSignature":"411cc3958bc4b55183494f0f067ef130503cefbfe7bbcbb48a2872efa8766356"},{"ReasoningContent":"Hmm."}]}}}	done.	
gt0jt0ouvph5l2f3	2	{"seq":2,"at":"2026-12-29T17:28:10.017Z","type":"user_message","text":"Why is it slow?","turn_id":"turn_m683uun8gaa6k9s6","actor":"local"}	\N	why is it slow?	
gt0jt0ouvph5l2f3	3	{"seq":3,"at":"2026-12-29T17:28:10.044Z","type":"assistant_message","text":"Let me look.","item_id":"item_rpvjt4on2j45rru9","turn_id":"turn_m683uun8gaa6k9s6"}	{"reply":{"saw_seq":2,"thinking":{"model":"anthropic/scripted","blocks":[{"ThoughtSignature":"324db8798a26abfac1132fdd081d8274e95703df4a636b407c2c44c728ba3b00"},{"ReasoningContent":"Hmm."}]}}}	let me look.	
gt0jt0ouvph5l2f3	4	{"seq":4,"at":"2026-12-29T17:28:10.047Z","type":"tool_started","call_id":"call_76m9t75ago5gi7kp","tool":"read","input":{"path":"attachments/a.log"},"turn_id":"turn_m683uun8gaa6k9s6","actor":"local"}	{"provider_call_id":"c0"}	attachments/a.log	
gt0jt0ouvph5l2f3	6	{"seq":6,"at":"2026-12-29T17:28:10.090Z","type":"tool_finished","call_id":"call_76m9t75ago5gi7kp","output":"Überlauf in pool 7\\n","is_error":false,"duration_ms":41,"turn_id":"turn_m683uun8gaa6k9s6"}	\N	überlauf in pool 7\n	
gt0jt0ouvph5l2f3	9	{"seq":9,"at":"2026-12-29T17:28:10.185Z","type":"tool_finished","call_id":"call_m2okies87h7rfi62","output":"[No output.]","is_error":false,"exit_code":0,"undoable":true,"changes":{"files":[{"path":"/workspace/out/found","kind":"added","diff":"@@ -0,0 +1 @@\\n+pool 7\\n"}],"truncated":false},"duration_ms":76,"turn_id":"turn_m683uun8gaa6k9s6"}	\N	[no output.]	
gt0jt0ouvph5l2f3	11	{"seq":11,"at":"2026-12-29T17:28:10.219Z","type":"report","cause":"Pool 7 overflows.","evidence":[{"claim":"It overflows","quote":"Überlauf in pool 7","call_id":"call_76m9t75ago5gi7kp","line":1}],"ruled_out":[],"not_checked":[],"fix":null,"turn_id":"turn_m683uun8gaa6k9s6"}	\N	pool 7 overflows.\nit overflows\nüberlauf in pool 7	report
gt0jt0ouvph5l2f3	12	{"seq":12,"at":"2026-12-29T17:28:10.222Z","type":"tool_finished","call_id":"call_m50k3ovi1rdinovb","output":"Accepted, and shown to the user.","is_error":false,"duration_ms":16,"turn_id":"turn_m683uun8gaa6k9s6"}	\N	accepted, and shown to the user.	
gt0jt0ouvph5l2f3	14	{"seq":14,"at":"2026-12-29T17:28:10.245Z","type":"tool_finished","call_id":"call_9u0o5km9advjfurd","output":"Saved. The user can read and edit the notes.","is_error":false,"duration_ms":3,"turn_id":"turn_m683uun8gaa6k9s6"}	\N	saved. the user can read and edit the notes.	
gt0jt0ouvph5l2f3	17	{"seq":17,"at":"2026-12-29T17:28:10.281Z","type":"user_message","text":"!seq 3000","turn_id":"turn_ua9d7mdsr4m80t6q","actor":"local"}	\N	!seq 3000	
gt0jt0ouvph5l2f3	20	{"seq":20,"at":"2026-12-29T17:28:10.354Z","type":"turn_finished","reason":"done","turn_id":"turn_ua9d7mdsr4m80t6q"}	\N		
gt0jt0ouvph5l2f3	23	{"seq":23,"at":"2026-12-29T17:28:10.433Z","type":"sandbox_removed","cause":"archived"}	\N		
gt0jt0ouvph5l2f3	8	{"seq":8,"at":"2026-12-29T17:28:10.181Z","type":"file_saved","file_id":"gq0cgnn91nbv15vo","path":"found","size":7}	\N	found	
gt0jt0ouvph5l2f3	10	{"seq":10,"at":"2026-12-29T17:28:10.203Z","type":"tool_started","call_id":"call_m50k3ovi1rdinovb","tool":"report","input":{"cause":"Pool 7 overflows.","evidence":[{"claim":"It overflows","quote":"Überlauf in pool 7"}]},"turn_id":"turn_m683uun8gaa6k9s6","actor":"local"}	{"reply":{"saw_seq":9,"thinking":{"model":"anthropic/scripted","blocks":[{"ThoughtSignature":"29e4461df1f2a7d0ca54a5f6afb02a6c511de84471786d618ab8ed16074bbf95"},{"ReasoningContent":"Hmm."}]}},"provider_call_id":"c0"}	pool 7 overflows.	
gt0jt0ouvph5l2f3	13	{"seq":13,"at":"2026-12-29T17:28:10.239Z","type":"tool_started","call_id":"call_9u0o5km9advjfurd","tool":"remember","input":{"note":"Pool 7 is small."},"turn_id":"turn_m683uun8gaa6k9s6","actor":"local"}	{"reply":{"saw_seq":12,"thinking":{"model":"anthropic/scripted","blocks":[{"ThoughtSignature":"8291bd47b7252de7c3a4481d883707d021bee57cf37455fa5c5caea19331b25f"},{"ReasoningContent":"Hmm."}]}},"provider_call_id":"c0"}		
gt0jt0ouvph5l2f3	15	{"seq":15,"at":"2026-12-29T17:28:10.264Z","type":"assistant_message","text":"It is pool 7.","item_id":"item_7c63e05m71ddp3f9","turn_id":"turn_m683uun8gaa6k9s6"}	{"reply":{"saw_seq":14,"thinking":{"model":"anthropic/scripted","blocks":[{"ThoughtSignature":"7e8517eb1f31523c52be8becd10794201c24e056c8f4498a2493319efc270c5d"},{"ReasoningContent":"Hmm."}]}}}	it is pool 7.	
gt0jt0ouvph5l2f3	19	{"seq":19,"at":"2026-12-29T17:28:10.348Z","type":"tool_finished","call_id":"call_j0ktmvoq1gvve4bb","output":"1\\n2\\n3\\n4\\n5\\n6\\n7\\n8\\n9\\n10\\n11\\n12\\n13\\n14\\n15\\n16\\n17\\n18\\n19\\n20\\n21\\n22\\n23\\n24\\n25\\n26\\n27\\n28\\n29\\n30\\n31\\n32\\n33\\n34\\n35\\n36\\n37\\n38\\n39\\n40\\n41\\n42\\n43\\n44\\n45\\n46\\n47\\n48\\n49\\n50\\n51\\n52\\n53\\n54\\n55\\n56\\n57\\n58\\n59\\n60\\n61\\n62\\n63\\n64\\n65\\n66\\n67\\n68\\n69\\n70\\n71\\n72\\n73\\n74\\n75\\n76\\n77\\n78\\n79\\n80\\n81\\n82\\n83\\n84\\n85\\n86\\n87\\n88\\n89\\n90\\n91\\n92\\n93\\n94\\n95\\n96\\n97\\n98\\n99\\n100\\n101\\n102\\n103\\n104\\n105\\n106\\n107\\n108\\n109\\n110\\n111\\n112\\n113\\n114\\n115\\n116\\n117\\n118\\n119\\n120\\n121\\n122\\n123\\n124\\n125\\n126\\n127\\n128\\n129\\n130\\n131\\n132\\n133\\n134\\n135\\n136\\n137\\n138\\n139\\n140\\n141\\n142\\n143\\n144\\n145\\n146\\n147\\n148\\n149\\n150\\n151\\n152\\n153\\n154\\n155\\n156\\n157\\n158\\n159\\n160\\n161\\n162\\n163\\n164\\n165\\n166\\n167\\n168\\n169\\n170\\n171\\n172\\n173\\n174\\n175\\n176\\n177\\n178\\n179\\n180\\n181\\n182\\n183\\n184\\n185\\n186\\n187\\n188\\n189\\n190\\n191\\n192\\n193\\n194\\n195\\n196\\n197\\n198\\n199\\n200\\n201\\n202\\n203\\n204\\n205\\n206\\n207\\n208\\n209\\n210\\n211\\n212\\n213\\n214\\n215\\n216\\n217\\n218\\n219\\n220\\n221\\n222\\n223\\n224\\n225\\n226\\n227\\n228\\n229\\n230\\n231\\n232\\n233\\n234\\n235\\n236\\n237\\n238\\n239\\n240\\n241\\n242\\n243\\n244\\n245\\n246\\n247\\n248\\n249\\n250\\n251\\n252\\n253\\n254\\n255\\n256\\n257\\n258\\n259\\n260\\n261\\n262\\n263\\n264\\n265\\n266\\n267\\n268\\n269\\n270\\n271\\n272\\n273\\n274\\n275\\n276\\n277\\n278\\n279\\n280\\n281\\n282\\n283\\n284\\n285\\n286\\n287\\n288\\n289\\n290\\n291\\n292\\n293\\n294\\n295\\n296\\n297\\n298\\n299\\n300\\n301\\n302\\n303\\n304\\n305\\n306\\n307\\n308\\n309\\n310\\n311\\n312\\n313\\n314\\n315\\n316\\n317\\n318\\n319\\n320\\n321\\n322\\n323\\n324\\n325\\n326\\n327\\n328\\n329\\n330\\n331\\n332\\n333\\n334\\n335\\n336\\n337\\n338\\n339\\n340\\n341\\n342\\n343\\n344\\n345\\n346\\n347\\n348\\n349\\n350\\n351\\n352\\n353\\n354\\n355\\n356\\n357\\n358\\n359\\n360\\n361\\n362\\n363\\n364\\n365\\n366\\n367\\n368\\n369\\n370\\n371\\n372\\n373\\n374\\n375\\n376\\n377\\n378\\n379\\n380\\n381\\n382\\n383\\n384\\n385\\n386\\n387\\n388\\n389\\n390\\n391\\n392\\n393\\n394\\n395\\n396\\n397\\n398\\n399\\n400\\n401\\n402\\n403\\n404\\n405\\n406\\n407\\n408\\n409\\n410\\n411\\n412\\n413\\n414\\n415\\n416\\n417\\n418\\n419\\n420\\n421\\n422\\n423\\n424\\n425\\n426\\n427\\n428\\n429\\n430\\n431\\n432\\n433\\n434\\n435\\n436\\n437\\n438\\n439\\n440\\n441\\n442\\n443\\n444\\n445\\n446\\n447\\n448\\n449\\n450\\n451\\n452\\n453\\n454\\n455\\n456\\n457\\n458\\n459\\n460\\n461\\n462\\n463\\n464\\n465\\n466\\n467\\n468\\n469\\n470\\n471\\n472\\n473\\n474\\n475\\n476\\n477\\n478\\n479\\n480\\n481\\n482\\n483\\n484\\n485\\n486\\n487\\n488\\n489\\n490\\n491\\n492\\n493\\n494\\n495\\n496\\n497\\n498\\n499\\n500\\n501\\n502\\n503\\n504\\n505\\n506\\n507\\n508\\n509\\n510\\n511\\n512\\n513\\n514\\n515\\n516\\n517\\n518\\n519\\n520\\n521\\n522\\n523\\n524\\n525\\n526\\n527\\n528\\n529\\n530\\n531\\n532\\n533\\n534\\n535\\n536\\n537\\n538\\n539\\n540\\n541\\n542\\n543\\n544\\n545\\n546\\n547\\n548\\n549\\n550\\n551\\n552\\n553\\n554\\n555\\n556\\n557\\n558\\n559\\n560\\n561\\n562\\n563\\n564\\n565\\n566\\n567\\n568\\n569\\n570\\n571\\n572\\n573\\n574\\n575\\n576\\n577\\n578\\n579\\n580\\n581\\n582\\n583\\n584\\n585\\n586\\n587\\n588\\n589\\n590\\n591\\n592\\n593\\n594\\n595\\n596\\n597\\n598\\n599\\n600\\n601\\n602\\n603\\n604\\n605\\n606\\n607\\n608\\n609\\n610\\n611\\n612\\n613\\n614\\n615\\n616\\n617\\n618\\n619\\n620\\n621\\n622\\n623\\n624\\n625\\n626\\n627\\n628\\n629\\n630\\n631\\n632\\n633\\n634\\n635\\n636\\n637\\n638\\n639\\n640\\n641\\n642\\n643\\n644\\n645\\n646\\n647\\n648\\n649\\n650\\n651\\n652\\n653\\n654\\n655\\n656\\n657\\n658\\n659\\n660\\n661\\n662\\n663\\n664\\n665\\n666\\n667\\n668\\n669\\n670\\n671\\n672\\n673\\n674\\n675\\n676\\n677\\n678\\n679\\n680\\n681\\n682\\n683\\n684\\n685\\n686\\n687\\n688\\n689\\n690\\n691\\n692\\n693\\n694\\n695\\n696\\n697\\n698\\n699\\n700\\n701\\n702\\n703\\n704\\n705\\n706\\n707\\n708\\n709\\n710\\n711\\n712\\n713\\n714\\n715\\n716\\n717\\n718\\n719\\n720\\n721\\n722\\n723\\n724\\n725\\n726\\n727\\n728\\n729\\n730\\n731\\n732\\n733\\n734\\n735\\n736\\n737\\n738\\n739\\n740\\n741\\n742\\n743\\n744\\n745\\n746\\n747\\n748\\n749\\n750\\n751\\n752\\n753\\n754\\n755\\n756\\n757\\n758\\n759\\n760\\n761\\n762\\n763\\n764\\n765\\n766\\n767\\n768\\n769\\n770\\n771\\n772\\n773\\n774\\n775\\n776\\n777\\n778\\n779\\n780\\n781\\n782\\n783\\n784\\n785\\n786\\n787\\n788\\n789\\n790\\n791\\n792\\n793\\n794\\n795\\n796\\n797\\n798\\n799\\n800\\n801\\n802\\n803\\n804\\n805\\n806\\n807\\n808\\n809\\n810\\n811\\n812\\n813\\n814\\n815\\n816\\n817\\n818\\n819\\n820\\n821\\n822\\n823\\n824\\n825\\n826\\n827\\n828\\n829\\n830\\n831\\n832\\n833\\n834\\n835\\n836\\n837\\n838\\n839\\n840\\n841\\n842\\n843\\n844\\n845\\n846\\n847\\n848\\n849\\n850\\n851\\n852\\n853\\n854\\n855\\n856\\n857\\n858\\n859\\n860\\n861\\n862\\n863\\n864\\n865\\n866\\n867\\n868\\n869\\n870\\n871\\n872\\n873\\n874\\n875\\n876\\n877\\n878\\n879\\n880\\n881\\n882\\n883\\n884\\n885\\n886\\n887\\n888\\n889\\n890\\n891\\n892\\n893\\n894\\n895\\n896\\n897\\n898\\n899\\n900\\n901\\n902\\n903\\n904\\n905\\n906\\n907\\n908\\n909\\n910\\n911\\n912\\n913\\n914\\n915\\n916\\n917\\n918\\n919\\n920\\n921\\n922\\n923\\n924\\n925\\n926\\n927\\n928\\n929\\n930\\n931\\n932\\n933\\n934\\n935\\n936\\n937\\n938\\n939\\n940\\n941\\n942\\n943\\n944\\n945\\n946\\n947\\n948\\n949\\n950\\n951\\n952\\n953\\n954\\n955\\n956\\n957\\n958\\n959\\n960\\n961\\n962\\n963\\n964\\n965\\n966\\n967\\n968\\n969\\n970\\n971\\n972\\n973\\n974\\n975\\n976\\n977\\n978\\n979\\n980\\n981\\n982\\n983\\n984\\n985\\n986\\n987\\n988\\n989\\n990\\n991\\n992\\n993\\n994\\n995\\n996\\n997\\n998\\n999\\n1000\\n[… The middle is cut: there were 3000 lines, 13.6 KiB. `output` can page and search it under the id call_j0ktmvoq1gvve4bb. …]\\n2001\\n2002\\n2003\\n2004\\n2005\\n2006\\n2007\\n2008\\n2009\\n2010\\n2011\\n2012\\n2013\\n2014\\n2015\\n2016\\n2017\\n2018\\n2019\\n2020\\n2021\\n2022\\n2023\\n2024\\n2025\\n2026\\n2027\\n2028\\n2029\\n2030\\n2031\\n2032\\n2033\\n2034\\n2035\\n2036\\n2037\\n2038\\n2039\\n2040\\n2041\\n2042\\n2043\\n2044\\n2045\\n2046\\n2047\\n2048\\n2049\\n2050\\n2051\\n2052\\n2053\\n2054\\n2055\\n2056\\n2057\\n2058\\n2059\\n2060\\n2061\\n2062\\n2063\\n2064\\n2065\\n2066\\n2067\\n2068\\n2069\\n2070\\n2071\\n2072\\n2073\\n2074\\n2075\\n2076\\n2077\\n2078\\n2079\\n2080\\n2081\\n2082\\n2083\\n2084\\n2085\\n2086\\n2087\\n2088\\n2089\\n2090\\n2091\\n2092\\n2093\\n2094\\n2095\\n2096\\n2097\\n2098\\n2099\\n2100\\n2101\\n2102\\n2103\\n2104\\n2105\\n2106\\n2107\\n2108\\n2109\\n2110\\n2111\\n2112\\n2113\\n2114\\n2115\\n2116\\n2117\\n2118\\n2119\\n2120\\n2121\\n2122\\n2123\\n2124\\n2125\\n2126\\n2127\\n2128\\n2129\\n2130\\n2131\\n2132\\n2133\\n2134\\n2135\\n2136\\n2137\\n2138\\n2139\\n2140\\n2141\\n2142\\n2143\\n2144\\n2145\\n2146\\n2147\\n2148\\n2149\\n2150\\n2151\\n2152\\n2153\\n2154\\n2155\\n2156\\n2157\\n2158\\n2159\\n2160\\n2161\\n2162\\n2163\\n2164\\n2165\\n2166\\n2167\\n2168\\n2169\\n2170\\n2171\\n2172\\n2173\\n2174\\n2175\\n2176\\n2177\\n2178\\n2179\\n2180\\n2181\\n2182\\n2183\\n2184\\n2185\\n2186\\n2187\\n2188\\n2189\\n2190\\n2191\\n2192\\n2193\\n2194\\n2195\\n2196\\n2197\\n2198\\n2199\\n2200\\n2201\\n2202\\n2203\\n2204\\n2205\\n2206\\n2207\\n2208\\n2209\\n2210\\n2211\\n2212\\n2213\\n2214\\n2215\\n2216\\n2217\\n2218\\n2219\\n2220\\n2221\\n2222\\n2223\\n2224\\n2225\\n2226\\n2227\\n2228\\n2229\\n2230\\n2231\\n2232\\n2233\\n2234\\n2235\\n2236\\n2237\\n2238\\n2239\\n2240\\n2241\\n2242\\n2243\\n2244\\n2245\\n2246\\n2247\\n2248\\n2249\\n2250\\n2251\\n2252\\n2253\\n2254\\n2255\\n2256\\n2257\\n2258\\n2259\\n2260\\n2261\\n2262\\n2263\\n2264\\n2265\\n2266\\n2267\\n2268\\n2269\\n2270\\n2271\\n2272\\n2273\\n2274\\n2275\\n2276\\n2277\\n2278\\n2279\\n2280\\n2281\\n2282\\n2283\\n2284\\n2285\\n2286\\n2287\\n2288\\n2289\\n2290\\n2291\\n2292\\n2293\\n2294\\n2295\\n2296\\n2297\\n2298\\n2299\\n2300\\n2301\\n2302\\n2303\\n2304\\n2305\\n2306\\n2307\\n2308\\n2309\\n2310\\n2311\\n2312\\n2313\\n2314\\n2315\\n2316\\n2317\\n2318\\n2319\\n2320\\n2321\\n2322\\n2323\\n2324\\n2325\\n2326\\n2327\\n2328\\n2329\\n2330\\n2331\\n2332\\n2333\\n2334\\n2335\\n2336\\n2337\\n2338\\n2339\\n2340\\n2341\\n2342\\n2343\\n2344\\n2345\\n2346\\n2347\\n2348\\n2349\\n2350\\n2351\\n2352\\n2353\\n2354\\n2355\\n2356\\n2357\\n2358\\n2359\\n2360\\n2361\\n2362\\n2363\\n2364\\n2365\\n2366\\n2367\\n2368\\n2369\\n2370\\n2371\\n2372\\n2373\\n2374\\n2375\\n2376\\n2377\\n2378\\n2379\\n2380\\n2381\\n2382\\n2383\\n2384\\n2385\\n2386\\n2387\\n2388\\n2389\\n2390\\n2391\\n2392\\n2393\\n2394\\n2395\\n2396\\n2397\\n2398\\n2399\\n2400\\n2401\\n2402\\n2403\\n2404\\n2405\\n2406\\n2407\\n2408\\n2409\\n2410\\n2411\\n2412\\n2413\\n2414\\n2415\\n2416\\n2417\\n2418\\n2419\\n2420\\n2421\\n2422\\n2423\\n2424\\n2425\\n2426\\n2427\\n2428\\n2429\\n2430\\n2431\\n2432\\n2433\\n2434\\n2435\\n2436\\n2437\\n2438\\n2439\\n2440\\n2441\\n2442\\n2443\\n2444\\n2445\\n2446\\n2447\\n2448\\n2449\\n2450\\n2451\\n2452\\n2453\\n2454\\n2455\\n2456\\n2457\\n2458\\n2459\\n2460\\n2461\\n2462\\n2463\\n2464\\n2465\\n2466\\n2467\\n2468\\n2469\\n2470\\n2471\\n2472\\n2473\\n2474\\n2475\\n2476\\n2477\\n2478\\n2479\\n2480\\n2481\\n2482\\n2483\\n2484\\n2485\\n2486\\n2487\\n2488\\n2489\\n2490\\n2491\\n2492\\n2493\\n2494\\n2495\\n2496\\n2497\\n2498\\n2499\\n2500\\n2501\\n2502\\n2503\\n2504\\n2505\\n2506\\n2507\\n2508\\n2509\\n2510\\n2511\\n2512\\n2513\\n2514\\n2515\\n2516\\n2517\\n2518\\n2519\\n2520\\n2521\\n2522\\n2523\\n2524\\n2525\\n2526\\n2527\\n2528\\n2529\\n2530\\n2531\\n2532\\n2533\\n2534\\n2535\\n2536\\n2537\\n2538\\n2539\\n2540\\n2541\\n2542\\n2543\\n2544\\n2545\\n2546\\n2547\\n2548\\n2549\\n2550\\n2551\\n2552\\n2553\\n2554\\n2555\\n2556\\n2557\\n2558\\n2559\\n2560\\n2561\\n2562\\n2563\\n2564\\n2565\\n2566\\n2567\\n2568\\n2569\\n2570\\n2571\\n2572\\n2573\\n2574\\n2575\\n2576\\n2577\\n2578\\n2579\\n2580\\n2581\\n2582\\n2583\\n2584\\n2585\\n2586\\n2587\\n2588\\n2589\\n2590\\n2591\\n2592\\n2593\\n2594\\n2595\\n2596\\n2597\\n2598\\n2599\\n2600\\n2601\\n2602\\n2603\\n2604\\n2605\\n2606\\n2607\\n2608\\n2609\\n2610\\n2611\\n2612\\n2613\\n2614\\n2615\\n2616\\n2617\\n2618\\n2619\\n2620\\n2621\\n2622\\n2623\\n2624\\n2625\\n2626\\n2627\\n2628\\n2629\\n2630\\n2631\\n2632\\n2633\\n2634\\n2635\\n2636\\n2637\\n2638\\n2639\\n2640\\n2641\\n2642\\n2643\\n2644\\n2645\\n2646\\n2647\\n2648\\n2649\\n2650\\n2651\\n2652\\n2653\\n2654\\n2655\\n2656\\n2657\\n2658\\n2659\\n2660\\n2661\\n2662\\n2663\\n2664\\n2665\\n2666\\n2667\\n2668\\n2669\\n2670\\n2671\\n2672\\n2673\\n2674\\n2675\\n2676\\n2677\\n2678\\n2679\\n2680\\n2681\\n2682\\n2683\\n2684\\n2685\\n2686\\n2687\\n2688\\n2689\\n2690\\n2691\\n2692\\n2693\\n2694\\n2695\\n2696\\n2697\\n2698\\n2699\\n2700\\n2701\\n2702\\n2703\\n2704\\n2705\\n2706\\n2707\\n2708\\n2709\\n2710\\n2711\\n2712\\n2713\\n2714\\n2715\\n2716\\n2717\\n2718\\n2719\\n2720\\n2721\\n2722\\n2723\\n2724\\n2725\\n2726\\n2727\\n2728\\n2729\\n2730\\n2731\\n2732\\n2733\\n2734\\n2735\\n2736\\n2737\\n2738\\n2739\\n2740\\n2741\\n2742\\n2743\\n2744\\n2745\\n2746\\n2747\\n2748\\n2749\\n2750\\n2751\\n2752\\n2753\\n2754\\n2755\\n2756\\n2757\\n2758\\n2759\\n2760\\n2761\\n2762\\n2763\\n2764\\n2765\\n2766\\n2767\\n2768\\n2769\\n2770\\n2771\\n2772\\n2773\\n2774\\n2775\\n2776\\n2777\\n2778\\n2779\\n2780\\n2781\\n2782\\n2783\\n2784\\n2785\\n2786\\n2787\\n2788\\n2789\\n2790\\n2791\\n2792\\n2793\\n2794\\n2795\\n2796\\n2797\\n2798\\n2799\\n2800\\n2801\\n2802\\n2803\\n2804\\n2805\\n2806\\n2807\\n2808\\n2809\\n2810\\n2811\\n2812\\n2813\\n2814\\n2815\\n2816\\n2817\\n2818\\n2819\\n2820\\n2821\\n2822\\n2823\\n2824\\n2825\\n2826\\n2827\\n2828\\n2829\\n2830\\n2831\\n2832\\n2833\\n2834\\n2835\\n2836\\n2837\\n2838\\n2839\\n2840\\n2841\\n2842\\n2843\\n2844\\n2845\\n2846\\n2847\\n2848\\n2849\\n2850\\n2851\\n2852\\n2853\\n2854\\n2855\\n2856\\n2857\\n2858\\n2859\\n2860\\n2861\\n2862\\n2863\\n2864\\n2865\\n2866\\n2867\\n2868\\n2869\\n2870\\n2871\\n2872\\n2873\\n2874\\n2875\\n2876\\n2877\\n2878\\n2879\\n2880\\n2881\\n2882\\n2883\\n2884\\n2885\\n2886\\n2887\\n2888\\n2889\\n2890\\n2891\\n2892\\n2893\\n2894\\n2895\\n2896\\n2897\\n2898\\n2899\\n2900\\n2901\\n2902\\n2903\\n2904\\n2905\\n2906\\n2907\\n2908\\n2909\\n2910\\n2911\\n2912\\n2913\\n2914\\n2915\\n2916\\n2917\\n2918\\n2919\\n2920\\n2921\\n2922\\n2923\\n2924\\n2925\\n2926\\n2927\\n2928\\n2929\\n2930\\n2931\\n2932\\n2933\\n2934\\n2935\\n2936\\n2937\\n2938\\n2939\\n2940\\n2941\\n2942\\n2943\\n2944\\n2945\\n2946\\n2947\\n2948\\n2949\\n2950\\n2951\\n2952\\n2953\\n2954\\n2955\\n2956\\n2957\\n2958\\n2959\\n2960\\n2961\\n2962\\n2963\\n2964\\n2965\\n2966\\n2967\\n2968\\n2969\\n2970\\n2971\\n2972\\n2973\\n2974\\n2975\\n2976\\n2977\\n2978\\n2979\\n2980\\n2981\\n2982\\n2983\\n2984\\n2985\\n2986\\n2987\\n2988\\n2989\\n2990\\n2991\\n2992\\n2993\\n2994\\n2995\\n2996\\n2997\\n2998\\n2999\\n3000\\n","is_error":false,"exit_code":0,"undoable":true,"changes":{"files":[],"truncated":false},"has_full_output":true,"duration_ms":60,"turn_id":"turn_ua9d7mdsr4m80t6q"}	\N	1\n2\n3\n4\n5\n6\n7\n8\n9\n10\n11\n12\n13\n14\n15\n16\n17\n18\n19\n20\n21\n22\n23\n24\n25\n26\n27\n28\n29\n30\n31\n32\n33\n34\n35\n36\n37\n38\n39\n40\n41\n42\n43\n44\n45\n46\n47\n48\n49\n50\n51\n52\n53\n54\n55\n56\n57\n58\n59\n60\n61\n62\n63\n64\n65\n66\n67\n68\n69\n70\n71\n72\n73\n74\n75\n76\n77\n78\n79\n80\n81\n82\n83\n84\n85\n86\n87\n88\n89\n90\n91\n92\n93\n94\n95\n96\n97\n98\n99\n100\n101\n102\n103\n104\n105\n106\n107\n108\n109\n110\n111\n112\n113\n114\n115\n116\n117\n118\n119\n120\n121\n122\n123\n124\n125\n126\n127\n128\n129\n130\n131\n132\n133\n134\n135\n136\n137\n138\n139\n140\n141\n142\n143\n144\n145\n146\n147\n148\n149\n150\n151\n152\n153\n154\n155\n156\n157\n158\n159\n160\n161\n162\n163\n164\n165\n166\n167\n168\n169\n170\n171\n172\n173\n174\n175\n176\n177\n178\n179\n180\n181\n182\n183\n184\n185\n186\n187\n188\n189\n190\n191\n192\n193\n194\n195\n196\n197\n198\n199\n200\n201\n202\n203\n204\n205\n206\n207\n208\n209\n210\n211\n212\n213\n214\n215\n216\n217\n218\n219\n220\n221\n222\n223\n224\n225\n226\n227\n228\n229\n230\n231\n232\n233\n234\n235\n236\n237\n238\n239\n240\n241\n242\n243\n244\n245\n246\n247\n248\n249\n250\n251\n252\n253\n254\n255\n256\n257\n258\n259\n260\n261\n262\n263\n264\n265\n266\n267\n268\n269\n270\n271\n272\n273\n274\n275\n276\n277\n278\n279\n280\n281\n282\n283\n284\n285\n286\n287\n288\n289\n290\n291\n292\n293\n294\n295\n296\n297\n298\n299\n300\n301\n302\n303\n304\n305\n306\n307\n308\n309\n310\n311\n312\n313\n314\n315\n316\n317\n318\n319\n320\n321\n322\n323\n324\n325\n326\n327\n328\n329\n330\n331\n332\n333\n334\n335\n336\n337\n338\n339\n340\n341\n342\n343\n344\n345\n346\n347\n348\n349\n350\n351\n352\n353\n354\n355\n356\n357\n358\n359\n360\n361\n362\n363\n364\n365\n366\n367\n368\n369\n370\n371\n372\n373\n374\n375\n376\n377\n378\n379\n380\n381\n382\n383\n384\n385\n386\n387\n388\n389\n390\n391\n392\n393\n394\n395\n396\n397\n398\n399\n400\n401\n402\n403\n404\n405\n406\n407\n408\n409\n410\n411\n412\n413\n414\n415\n416\n417\n418\n419\n420\n421\n422\n423\n424\n425\n426\n427\n428\n429\n430\n431\n432\n433\n434\n435\n436\n437\n438\n439\n440\n441\n442\n443\n444\n445\n446\n447\n448\n449\n450\n451\n452\n453\n454\n455\n456\n457\n458\n459\n460\n461\n462\n463\n464\n465\n466\n467\n468\n469\n470\n471\n472\n473\n474\n475\n476\n477\n478\n479\n480\n481\n482\n483\n484\n485\n486\n487\n488\n489\n490\n491\n492\n493\n494\n495\n496\n497\n498\n499\n500\n501\n502\n503\n504\n505\n506\n507\n508\n509\n510\n511\n512\n513\n514\n515\n516\n517\n518\n519\n520\n521\n522\n523\n524\n525\n526\n527\n528\n529\n530\n531\n532\n533\n534\n535\n536\n537\n538\n539\n540\n541\n542\n543\n544\n545\n546\n547\n548\n549\n550\n551\n552\n553\n554\n555\n556\n557\n558\n559\n560\n561\n562\n563\n564\n565\n566\n567\n568\n569\n570\n571\n572\n573\n574\n575\n576\n577\n578\n579\n580\n581\n582\n583\n584\n585\n586\n587\n588\n589\n590\n591\n592\n593\n594\n595\n596\n597\n598\n599\n600\n601\n602\n603\n604\n605\n606\n607\n608\n609\n610\n611\n612\n613\n614\n615\n616\n617\n618\n619\n620\n621\n622\n623\n624\n625\n626\n627\n628\n629\n630\n631\n632\n633\n634\n635\n636\n637\n638\n639\n640\n641\n642\n643\n644\n645\n646\n647\n648\n649\n650\n651\n652\n653\n654\n655\n656\n657\n658\n659\n660\n661\n662\n663\n664\n665\n666\n667\n668\n669\n670\n671\n672\n673\n674\n675\n676\n677\n678\n679\n680\n681\n682\n683\n684\n685\n686\n687\n688\n689\n690\n691\n692\n693\n694\n695\n696\n697\n698\n699\n700\n701\n702\n703\n704\n705\n706\n707\n708\n709\n710\n711\n712\n713\n714\n715\n716\n717\n718\n719\n720\n721\n722\n723\n724\n725\n726\n727\n728\n729\n730\n731\n732\n733\n734\n735\n736\n737\n738\n739\n740\n741\n742\n743\n744\n745\n746\n747\n748\n749\n750\n751\n752\n753\n754\n755\n756\n757\n758\n759\n760\n761\n762\n763\n764\n765\n766\n767\n768\n769\n770\n771\n772\n773\n774\n775\n776\n777\n778\n779\n780\n781\n782\n783\n784\n785\n786\n787\n788\n789\n790\n791\n792\n793\n794\n795\n796\n797\n798\n799\n800\n801\n802\n803\n804\n805\n806\n807\n808\n809\n810\n811\n812\n813\n814\n815\n816\n817\n818\n819\n820\n821\n822\n823\n824\n825\n826\n827\n828\n829\n830\n831\n832\n833\n834\n835\n836\n837\n838\n839\n840\n841\n842\n843\n844\n845\n846\n847\n848\n849\n850\n851\n852\n853\n854\n855\n856\n857\n858\n859\n860\n861\n862\n863\n864\n865\n866\n867\n868\n869\n870\n871\n872\n873\n874\n875\n876\n877\n878\n879\n880\n881\n882\n883\n884\n885\n886\n887\n888\n889\n890\n891\n892\n893\n894\n895\n896\n897\n898\n899\n900\n901\n902\n903\n904\n905\n906\n907\n908\n909\n910\n911\n912\n913\n914\n915\n916\n917\n918\n919\n920\n921\n922\n923\n924\n925\n926\n927\n928\n929\n930\n931\n932\n933\n934\n935\n936\n937\n938\n939\n940\n941\n942\n943\n944\n945\n946\n947\n948\n949\n950\n951\n952\n953\n954\n955\n956\n957\n958\n959\n960\n961\n962\n963\n964\n965\n966\n967\n968\n969\n970\n971\n972\n973\n974\n975\n976\n977\n978\n979\n980\n981\n982\n983\n984\n985\n986\n987\n988\n989\n990\n991\n992\n993\n994\n995\n996\n997\n998\n999\n1000\n[… the middle is cut: there were 3000 lines, 13.6 kib. `output` can page and search it under the id call_j0ktmvoq1gvve4bb. …]\n2001\n2002\n2003\n2004\n2005\n2006\n2007\n2008\n2009\n2010\n2011\n2012\n2013\n2014\n2015\n2016\n2017\n2018\n2019\n2020\n2021\n2022\n2023\n2024\n2025\n2026\n2027\n2028\n2029\n2030\n2031\n2032\n2033\n2034\n2035\n2036\n2037\n2038\n2039\n2040\n2041\n2042\n2043\n2044\n2045\n2046\n2047\n2048\n2049\n2050\n2051\n2052\n2053\n2054\n2055\n2056\n2057\n2058\n2059\n2060\n2061\n2062\n2063\n2064\n2065\n2066\n2067\n2068\n2069\n2070\n2071\n2072\n2073\n2074\n2075\n2076\n2077\n2078\n2079\n2080\n2081\n2082\n2083\n2084\n2085\n2086\n2087\n2088\n2089\n2090\n2091\n2092\n2093\n2094\n2095\n2096\n2097\n2098\n2099\n2100\n2101\n2102\n2103\n2104\n2105\n2106\n2107\n2108\n2109\n2110\n2111\n2112\n2113\n2114\n2115\n2116\n2117\n2118\n2119\n2120\n2121\n2122\n2123\n2124\n2125\n2126\n2127\n2128\n2129\n2130\n2131\n2132\n2133\n2134\n2135\n2136\n2137\n2138\n2139\n2140\n2141\n2142\n2143\n2144\n2145\n2146\n2147\n2148\n2149\n2150\n2151\n2152\n2153\n2154\n2155\n2156\n2157\n2158\n2159\n2160\n2161\n2162\n2163\n2164\n2165\n2166\n2167\n2168\n2169\n2170\n2171\n2172\n2173\n2174\n2175\n2176\n2177\n2178\n2179\n2180\n2181\n2182\n2183\n2184\n2185\n2186\n2187\n2188\n2189\n2190\n2191\n2192\n2193\n2194\n2195\n2196\n2197\n2198\n2199\n2200\n2201\n2202\n2203\n2204\n2205\n2206\n2207\n2208\n2209\n2210\n2211\n2212\n2213\n2214\n2215\n2216\n2217\n2218\n2219\n2220\n2221\n2222\n2223\n2224\n2225\n2226\n2227\n2228\n2229\n2230\n2231\n2232\n2233\n2234\n2235\n2236\n2237\n2238\n2239\n2240\n2241\n2242\n2243\n2244\n2245\n2246\n2247\n2248\n2249\n2250\n2251\n2252\n2253\n2254\n2255\n2256\n2257\n2258\n2259\n2260\n2261\n2262\n2263\n2264\n2265\n2266\n2267\n2268\n2269\n2270\n2271\n2272\n2273\n2274\n2275\n2276\n2277\n2278\n2279\n2280\n2281\n2282\n2283\n2284\n2285\n2286\n2287\n2288\n2289\n2290\n2291\n2292\n2293\n2294\n2295\n2296\n2297\n2298\n2299\n2300\n2301\n2302\n2303\n2304\n2305\n2306\n2307\n2308\n2309\n2310\n2311\n2312\n2313\n2314\n2315\n2316\n2317\n2318\n2319\n2320\n2321\n2322\n2323\n2324\n2325\n2326\n2327\n2328\n2329\n2330\n2331\n2332\n2333\n2334\n2335\n2336\n2337\n2338\n2339\n2340\n2341\n2342\n2343\n2344\n2345\n2346\n2347\n2348\n2349\n2350\n2351\n2352\n2353\n2354\n2355\n2356\n2357\n2358\n2359\n2360\n2361\n2362\n2363\n2364\n2365\n2366\n2367\n2368\n2369\n2370\n2371\n2372\n2373\n2374\n2375\n2376\n2377\n2378\n2379\n2380\n2381\n2382\n2383\n2384\n2385\n2386\n2387\n2388\n2389\n2390\n2391\n2392\n2393\n2394\n2395\n2396\n2397\n2398\n2399\n2400\n2401\n2402\n2403\n2404\n2405\n2406\n2407\n2408\n2409\n2410\n2411\n2412\n2413\n2414\n2415\n2416\n2417\n2418\n2419\n2420\n2421\n2422\n2423\n2424\n2425\n2426\n2427\n2428\n2429\n2430\n2431\n2432\n2433\n2434\n2435\n2436\n2437\n2438\n2439\n2440\n2441\n2442\n2443\n2444\n2445\n2446\n2447\n2448\n2449\n2450\n2451\n2452\n2453\n2454\n2455\n2456\n2457\n2458\n2459\n2460\n2461\n2462\n2463\n2464\n2465\n2466\n2467\n2468\n2469\n2470\n2471\n2472\n2473\n2474\n2475\n2476\n2477\n2478\n2479\n2480\n2481\n2482\n2483\n2484\n2485\n2486\n2487\n2488\n2489\n2490\n2491\n2492\n2493\n2494\n2495\n2496\n2497\n2498\n2499\n2500\n2501\n2502\n2503\n2504\n2505\n2506\n2507\n2508\n2509\n2510\n2511\n2512\n2513\n2514\n2515\n2516\n2517\n2518\n2519\n2520\n2521\n2522\n2523\n2524\n2525\n2526\n2527\n2528\n2529\n2530\n2531\n2532\n2533\n2534\n2535\n2536\n2537\n2538\n2539\n2540\n2541\n2542\n2543\n2544\n2545\n2546\n2547\n2548\n2549\n2550\n2551\n2552\n2553\n2554\n2555\n2556\n2557\n2558\n2559\n2560\n2561\n2562\n2563\n2564\n2565\n2566\n2567\n2568\n2569\n2570\n2571\n2572\n2573\n2574\n2575\n2576\n2577\n2578\n2579\n2580\n2581\n2582\n2583\n2584\n2585\n2586\n2587\n2588\n2589\n2590\n2591\n2592\n2593\n2594\n2595\n2596\n2597\n2598\n2599\n2600\n2601\n2602\n2603\n2604\n2605\n2606\n2607\n2608\n2609\n2610\n2611\n2612\n2613\n2614\n2615\n2616\n2617\n2618\n2619\n2620\n2621\n2622\n2623\n2624\n2625\n2626\n2627\n2628\n2629\n2630\n2631\n2632\n2633\n2634\n2635\n2636\n2637\n2638\n2639\n2640\n2641\n2642\n2643\n2644\n2645\n2646\n2647\n2648\n2649\n2650\n2651\n2652\n2653\n2654\n2655\n2656\n2657\n2658\n2659\n2660\n2661\n2662\n2663\n2664\n2665\n2666\n2667\n2668\n2669\n2670\n2671\n2672\n2673\n2674\n2675\n2676\n2677\n2678\n2679\n2680\n2681\n2682\n2683\n2684\n2685\n2686\n2687\n2688\n2689\n2690\n2691\n2692\n2693\n2694\n2695\n2696\n2697\n2698\n2699\n2700\n2701\n2702\n2703\n2704\n2705\n2706\n2707\n2708\n2709\n2710\n2711\n2712\n2713\n2714\n2715\n2716\n2717\n2718\n2719\n2720\n2721\n2722\n2723\n2724\n2725\n2726\n2727\n2728\n2729\n2730\n2731\n2732\n2733\n2734\n2735\n2736\n2737\n2738\n2739\n2740\n2741\n2742\n2743\n2744\n2745\n2746\n2747\n2748\n2749\n2750\n2751\n2752\n2753\n2754\n2755\n2756\n2757\n2758\n2759\n2760\n2761\n2762\n2763\n2764\n2765\n2766\n2767\n2768\n2769\n2770\n2771\n2772\n2773\n2774\n2775\n2776\n2777\n2778\n2779\n2780\n2781\n2782\n2783\n2784\n2785\n2786\n2787\n2788\n2789\n2790\n2791\n2792\n2793\n2794\n2795\n2796\n2797\n2798\n2799\n2800\n2801\n2802\n2803\n2804\n2805\n2806\n2807\n2808\n2809\n2810\n2811\n2812\n2813\n2814\n2815\n2816\n2817\n2818\n2819\n2820\n2821\n2822\n2823\n2824\n2825\n2826\n2827\n2828\n2829\n2830\n2831\n2832\n2833\n2834\n2835\n2836\n2837\n2838\n2839\n2840\n2841\n2842\n2843\n2844\n2845\n2846\n2847\n2848\n2849\n2850\n2851\n2852\n2853\n2854\n2855\n2856\n2857\n2858\n2859\n2860\n2861\n2862\n2863\n2864\n2865\n2866\n2867\n2868\n2869\n2870\n2871\n2872\n2873\n2874\n2875\n2876\n2877\n2878\n2879\n2880\n2881\n2882\n2883\n2884\n2885\n2886\n2887\n2888\n2889\n2890\n2891\n2892\n2893\n2894\n2895\n2896\n2897\n2898\n2899\n2900\n2901\n2902\n2903\n2904\n2905\n2906\n2907\n2908\n2909\n2910\n2911\n2912\n2913\n2914\n2915\n2916\n2917\n2918\n2919\n2920\n2921\n2922\n2923\n2924\n2925\n2926\n2927\n2928\n2929\n2930\n2931\n2932\n2933\n2934\n2935\n2936\n2937\n2938\n2939\n2940\n2941\n2942\n2943\n2944\n2945\n2946\n2947\n2948\n2949\n2950\n2951\n2952\n2953\n2954\n2955\n2956\n2957\n2958\n2959\n2960\n2961\n2962\n2963\n2964\n2965\n2966\n2967\n2968\n2969\n2970\n2971\n2972\n2973\n2974\n2975\n2976\n2977\n2978\n2979\n2980\n2981\n2982\n2983\n2984\n2985\n2986\n2987\n2988\n2989\n2990\n2991\n2992\n2993\n2994\n2995\n2996\n2997\n2998\n2999\n3000\n	
\.


--
-- Data for Name: idempotency_keys; Type: TABLE DATA; Schema: public; Owner: glovebox
--

COPY public.idempotency_keys (session_id, name, seq) FROM stdin;
71g7kb4sp4d7j92s	fiouu4tdv8thvnpm	1
71g7kb4sp4d7j92s	knhv4k4t8moph5ou	7
71g7kb4sp4d7j92s	9fr5lldbnemphabp	10
71g7kb4sp4d7j92s	13tf7627iud5dpc8	13
71g7kb4sp4d7j92s	9fg01dlnrrlh3i2q	16
71g7kb4sp4d7j92s	6cjcvd13p7umo7po	19
71g7kb4sp4d7j92s	p50v8a5un3s44kfk	22
71g7kb4sp4d7j92s	09meqged9vh4snnc	26
71g7kb4sp4d7j92s	g2v395g1u1kv65aq	29
gt0jt0ouvph5l2f3	o0kk1nrrv8lvai2g	2
gt0jt0ouvph5l2f3	nve6tlkju7t124r1	17
\.


--
-- Data for Name: memories; Type: TABLE DATA; Schema: public; Owner: glovebox
--

COPY public.memories (user_id, project, notes) FROM stdin;
sbanuad807sno6kk	default	Pool 7 is small.\n
\.


--
-- Data for Name: open_approvals; Type: TABLE DATA; Schema: public; Owner: glovebox
--

COPY public.open_approvals (session_id, approval_id, first_seq) FROM stdin;
\.


--
-- Data for Name: open_jobs; Type: TABLE DATA; Schema: public; Owner: glovebox
--

COPY public.open_jobs (session_id, job_id, first_seq) FROM stdin;
\.


--
-- Data for Name: open_turns; Type: TABLE DATA; Schema: public; Owner: glovebox
--

COPY public.open_turns (session_id, turn_id, first_seq) FROM stdin;
\.


--
-- Data for Name: sandboxes; Type: TABLE DATA; Schema: public; Owner: glovebox
--

COPY public.sandboxes (name, session_id, pool, state, attachments_version, rolled_back_at, last_used_at, reserved_until) FROM stdin;
gb-ae26bbe2b256-aa0ec3-1d7ja45lhvp38dqq	71g7kb4sp4d7j92s	default	warm	0	\N	1798565289570	0
\.


--
-- Data for Name: saved_files; Type: TABLE DATA; Schema: public; Owner: glovebox
--

COPY public.saved_files (session_id, id, path, size, digest, image, stamp, is_current, saved_at) FROM stdin;
71g7kb4sp4d7j92s	cve5128e03ogk9nu	kept	5	78051faade059d70866df6a3fb83ef348721fd74a87e93ef95c493f87d0d236b		5 2026-12-29T17:28:09.521888Z	1	1798565289563
gt0jt0ouvph5l2f3	gq0cgnn91nbv15vo	found	7	9ca5898cac6810050113620264a63bd547b015d5cb2aacf60b965d19ee71bc7f		7 2026-12-29T17:28:10.152134Z	1	1798565290179
\.


--
-- Data for Name: servers; Type: TABLE DATA; Schema: public; Owner: glovebox
--

COPY public.servers (id, expires_at, draining, unshareable, link_hash) FROM stdin;
\.


--
-- Data for Name: sessions; Type: TABLE DATA; Schema: public; Owner: glovebox
--

COPY public.sessions (id, owner_id, project, title, model, archived, last_seq, created_at, updated_at, words, is_indexed, holder, fence, task) FROM stdin;
71g7kb4sp4d7j92s	sbanuad807sno6kk	default	!echo kept > out/kept		0	31	1798565289316	1798565289983	!echo kept > out/kept	1		9	
gt0jt0ouvph5l2f3	sbanuad807sno6kk	default	Why is it slow?		1	23	1798565289306	1798565290433	why is it slow?	1		5	
\.


--
-- Data for Name: settings; Type: TABLE DATA; Schema: public; Owner: glovebox
--

COPY public.settings (name, value) FROM stdin;
key_fingerprint	5ee527894c04082d30a8f5afa79c22a1985f3c9d98a71a75a5ba2d7446a89eba
home	{"identity":"7724779075262641556/5","addresses":["127.0.0.1:28000"],"id":"lb093oluk27ri047","originals":[]}
install	lb093oluk27ri047
\.


--
-- Data for Name: shares; Type: TABLE DATA; Schema: public; Owner: glovebox
--

COPY public.shares (session_id, id, audience, name) FROM stdin;
\.


--
-- Data for Name: spending; Type: TABLE DATA; Schema: public; Owner: glovebox
--

COPY public.spending (user_id, day, session_id, tokens, micro_cost) FROM stdin;
sbanuad807sno6kk	20816	71g7kb4sp4d7j92s	11000	0
sbanuad807sno6kk	20816	gt0jt0ouvph5l2f3	5500	0
\.


--
-- Data for Name: steps; Type: TABLE DATA; Schema: public; Owner: glovebox
--

COPY public.steps (sandbox, call_id, "position", checkpoint, label, changed, attachments_version) FROM stdin;
gb-ae26bbe2b256-aa0ec3-1d7ja45lhvp38dqq	call_rv92rfe97a9pf4mm	1	v0	\N	1	0
\.


--
-- Data for Name: task_visits; Type: TABLE DATA; Schema: public; Owner: glovebox
--

COPY public.task_visits (sandbox, session_id, attachments_version) FROM stdin;
\.


--
-- Data for Name: tasks; Type: TABLE DATA; Schema: public; Owner: glovebox
--

COPY public.tasks (owner_id, project, name, sandbox, pool, created_at, last_used_at) FROM stdin;
\.


--
-- Data for Name: users; Type: TABLE DATA; Schema: public; Owner: glovebox
--

COPY public.users (id, issuer, subject, login, profile, epoch, disabled, created_at) FROM stdin;
sbanuad807sno6kk	local	local	local	{"subject":"local","name":"local","email":null,"groups":[]}	0	0	1798565289204
\.


--
-- Name: audit_id_seq; Type: SEQUENCE SET; Schema: public; Owner: glovebox
--

SELECT pg_catalog.setval('public.audit_id_seq', 5, true);


--
-- Name: _sqlx_migrations _sqlx_migrations_pkey; Type: CONSTRAINT; Schema: public; Owner: glovebox
--

ALTER TABLE ONLY public._sqlx_migrations
    ADD CONSTRAINT _sqlx_migrations_pkey PRIMARY KEY (version);


--
-- Name: api_tokens api_tokens_hash_key; Type: CONSTRAINT; Schema: public; Owner: glovebox
--

ALTER TABLE ONLY public.api_tokens
    ADD CONSTRAINT api_tokens_hash_key UNIQUE (hash);


--
-- Name: api_tokens api_tokens_pkey; Type: CONSTRAINT; Schema: public; Owner: glovebox
--

ALTER TABLE ONLY public.api_tokens
    ADD CONSTRAINT api_tokens_pkey PRIMARY KEY (id);


--
-- Name: attachments attachments_pkey; Type: CONSTRAINT; Schema: public; Owner: glovebox
--

ALTER TABLE ONLY public.attachments
    ADD CONSTRAINT attachments_pkey PRIMARY KEY (session_id, name);


--
-- Name: audit audit_pkey; Type: CONSTRAINT; Schema: public; Owner: glovebox
--

ALTER TABLE ONLY public.audit
    ADD CONSTRAINT audit_pkey PRIMARY KEY (id);


--
-- Name: browser_sessions browser_sessions_pkey; Type: CONSTRAINT; Schema: public; Owner: glovebox
--

ALTER TABLE ONLY public.browser_sessions
    ADD CONSTRAINT browser_sessions_pkey PRIMARY KEY (id_hash);


--
-- Name: calls calls_pkey; Type: CONSTRAINT; Schema: public; Owner: glovebox
--

ALTER TABLE ONLY public.calls
    ADD CONSTRAINT calls_pkey PRIMARY KEY (id);


--
-- Name: credentials credentials_pkey; Type: CONSTRAINT; Schema: public; Owner: glovebox
--

ALTER TABLE ONLY public.credentials
    ADD CONSTRAINT credentials_pkey PRIMARY KEY (user_id, name);


--
-- Name: events events_pkey; Type: CONSTRAINT; Schema: public; Owner: glovebox
--

ALTER TABLE ONLY public.events
    ADD CONSTRAINT events_pkey PRIMARY KEY (session_id, seq);


--
-- Name: idempotency_keys idempotency_keys_pkey; Type: CONSTRAINT; Schema: public; Owner: glovebox
--

ALTER TABLE ONLY public.idempotency_keys
    ADD CONSTRAINT idempotency_keys_pkey PRIMARY KEY (session_id, name);


--
-- Name: memories memories_pkey; Type: CONSTRAINT; Schema: public; Owner: glovebox
--

ALTER TABLE ONLY public.memories
    ADD CONSTRAINT memories_pkey PRIMARY KEY (user_id, project);


--
-- Name: open_approvals open_approvals_pkey; Type: CONSTRAINT; Schema: public; Owner: glovebox
--

ALTER TABLE ONLY public.open_approvals
    ADD CONSTRAINT open_approvals_pkey PRIMARY KEY (session_id, approval_id);


--
-- Name: open_jobs open_jobs_pkey; Type: CONSTRAINT; Schema: public; Owner: glovebox
--

ALTER TABLE ONLY public.open_jobs
    ADD CONSTRAINT open_jobs_pkey PRIMARY KEY (session_id, job_id);


--
-- Name: open_turns open_turns_pkey; Type: CONSTRAINT; Schema: public; Owner: glovebox
--

ALTER TABLE ONLY public.open_turns
    ADD CONSTRAINT open_turns_pkey PRIMARY KEY (session_id, turn_id);


--
-- Name: sandboxes sandboxes_pkey; Type: CONSTRAINT; Schema: public; Owner: glovebox
--

ALTER TABLE ONLY public.sandboxes
    ADD CONSTRAINT sandboxes_pkey PRIMARY KEY (name);


--
-- Name: sandboxes sandboxes_session_id_key; Type: CONSTRAINT; Schema: public; Owner: glovebox
--

ALTER TABLE ONLY public.sandboxes
    ADD CONSTRAINT sandboxes_session_id_key UNIQUE (session_id);


--
-- Name: saved_files saved_files_pkey; Type: CONSTRAINT; Schema: public; Owner: glovebox
--

ALTER TABLE ONLY public.saved_files
    ADD CONSTRAINT saved_files_pkey PRIMARY KEY (session_id, id);


--
-- Name: servers servers_pkey; Type: CONSTRAINT; Schema: public; Owner: glovebox
--

ALTER TABLE ONLY public.servers
    ADD CONSTRAINT servers_pkey PRIMARY KEY (id);


--
-- Name: sessions sessions_pkey; Type: CONSTRAINT; Schema: public; Owner: glovebox
--

ALTER TABLE ONLY public.sessions
    ADD CONSTRAINT sessions_pkey PRIMARY KEY (id);


--
-- Name: settings settings_pkey; Type: CONSTRAINT; Schema: public; Owner: glovebox
--

ALTER TABLE ONLY public.settings
    ADD CONSTRAINT settings_pkey PRIMARY KEY (name);


--
-- Name: shares shares_pkey; Type: CONSTRAINT; Schema: public; Owner: glovebox
--

ALTER TABLE ONLY public.shares
    ADD CONSTRAINT shares_pkey PRIMARY KEY (session_id, audience);


--
-- Name: spending spending_pkey; Type: CONSTRAINT; Schema: public; Owner: glovebox
--

ALTER TABLE ONLY public.spending
    ADD CONSTRAINT spending_pkey PRIMARY KEY (user_id, day, session_id);


--
-- Name: steps steps_pkey; Type: CONSTRAINT; Schema: public; Owner: glovebox
--

ALTER TABLE ONLY public.steps
    ADD CONSTRAINT steps_pkey PRIMARY KEY (sandbox, call_id);


--
-- Name: task_visits task_visits_pkey; Type: CONSTRAINT; Schema: public; Owner: glovebox
--

ALTER TABLE ONLY public.task_visits
    ADD CONSTRAINT task_visits_pkey PRIMARY KEY (session_id, sandbox);


--
-- Name: tasks tasks_pkey; Type: CONSTRAINT; Schema: public; Owner: glovebox
--

ALTER TABLE ONLY public.tasks
    ADD CONSTRAINT tasks_pkey PRIMARY KEY (owner_id, project, name);


--
-- Name: tasks tasks_sandbox_key; Type: CONSTRAINT; Schema: public; Owner: glovebox
--

ALTER TABLE ONLY public.tasks
    ADD CONSTRAINT tasks_sandbox_key UNIQUE (sandbox);


--
-- Name: users users_issuer_subject_key; Type: CONSTRAINT; Schema: public; Owner: glovebox
--

ALTER TABLE ONLY public.users
    ADD CONSTRAINT users_issuer_subject_key UNIQUE (issuer, subject);


--
-- Name: users users_pkey; Type: CONSTRAINT; Schema: public; Owner: glovebox
--

ALTER TABLE ONLY public.users
    ADD CONSTRAINT users_pkey PRIMARY KEY (id);


--
-- Name: api_tokens_by_user; Type: INDEX; Schema: public; Owner: glovebox
--

CREATE INDEX api_tokens_by_user ON public.api_tokens USING btree (user_id);


--
-- Name: audit_by_time; Type: INDEX; Schema: public; Owner: glovebox
--

CREATE INDEX audit_by_time ON public.audit USING btree (at);


--
-- Name: browser_sessions_by_expiry; Type: INDEX; Schema: public; Owner: glovebox
--

CREATE INDEX browser_sessions_by_expiry ON public.browser_sessions USING btree (expires_at);


--
-- Name: events_by_mark; Type: INDEX; Schema: public; Owner: glovebox
--

CREATE INDEX events_by_mark ON public.events USING btree (session_id, mark, seq) WHERE (mark <> ''::text);


--
-- Name: sessions_by_activity; Type: INDEX; Schema: public; Owner: glovebox
--

CREATE INDEX sessions_by_activity ON public.sessions USING btree (updated_at, id);


--
-- Name: sessions_by_owner; Type: INDEX; Schema: public; Owner: glovebox
--

CREATE INDEX sessions_by_owner ON public.sessions USING btree (owner_id, updated_at, id);


--
-- Name: shares_by_audience; Type: INDEX; Schema: public; Owner: glovebox
--

CREATE INDEX shares_by_audience ON public.shares USING btree (audience);


--
-- Name: spending_by_session; Type: INDEX; Schema: public; Owner: glovebox
--

CREATE INDEX spending_by_session ON public.spending USING btree (session_id);


--
-- Name: steps_in_order; Type: INDEX; Schema: public; Owner: glovebox
--

CREATE INDEX steps_in_order ON public.steps USING btree (sandbox, "position");


--
-- Name: api_tokens api_tokens_user_id_fkey; Type: FK CONSTRAINT; Schema: public; Owner: glovebox
--

ALTER TABLE ONLY public.api_tokens
    ADD CONSTRAINT api_tokens_user_id_fkey FOREIGN KEY (user_id) REFERENCES public.users(id) ON DELETE CASCADE;


--
-- Name: attachments attachments_session_id_fkey; Type: FK CONSTRAINT; Schema: public; Owner: glovebox
--

ALTER TABLE ONLY public.attachments
    ADD CONSTRAINT attachments_session_id_fkey FOREIGN KEY (session_id) REFERENCES public.sessions(id) ON DELETE CASCADE;


--
-- Name: credentials credentials_user_id_fkey; Type: FK CONSTRAINT; Schema: public; Owner: glovebox
--

ALTER TABLE ONLY public.credentials
    ADD CONSTRAINT credentials_user_id_fkey FOREIGN KEY (user_id) REFERENCES public.users(id) ON DELETE CASCADE;


--
-- Name: events events_session_id_fkey; Type: FK CONSTRAINT; Schema: public; Owner: glovebox
--

ALTER TABLE ONLY public.events
    ADD CONSTRAINT events_session_id_fkey FOREIGN KEY (session_id) REFERENCES public.sessions(id) ON DELETE CASCADE;


--
-- Name: idempotency_keys idempotency_keys_session_id_fkey; Type: FK CONSTRAINT; Schema: public; Owner: glovebox
--

ALTER TABLE ONLY public.idempotency_keys
    ADD CONSTRAINT idempotency_keys_session_id_fkey FOREIGN KEY (session_id) REFERENCES public.sessions(id) ON DELETE CASCADE;


--
-- Name: memories memories_user_id_fkey; Type: FK CONSTRAINT; Schema: public; Owner: glovebox
--

ALTER TABLE ONLY public.memories
    ADD CONSTRAINT memories_user_id_fkey FOREIGN KEY (user_id) REFERENCES public.users(id) ON DELETE CASCADE;


--
-- Name: open_approvals open_approvals_session_id_fkey; Type: FK CONSTRAINT; Schema: public; Owner: glovebox
--

ALTER TABLE ONLY public.open_approvals
    ADD CONSTRAINT open_approvals_session_id_fkey FOREIGN KEY (session_id) REFERENCES public.sessions(id) ON DELETE CASCADE;


--
-- Name: open_jobs open_jobs_session_id_fkey; Type: FK CONSTRAINT; Schema: public; Owner: glovebox
--

ALTER TABLE ONLY public.open_jobs
    ADD CONSTRAINT open_jobs_session_id_fkey FOREIGN KEY (session_id) REFERENCES public.sessions(id) ON DELETE CASCADE;


--
-- Name: open_turns open_turns_session_id_fkey; Type: FK CONSTRAINT; Schema: public; Owner: glovebox
--

ALTER TABLE ONLY public.open_turns
    ADD CONSTRAINT open_turns_session_id_fkey FOREIGN KEY (session_id) REFERENCES public.sessions(id) ON DELETE CASCADE;


--
-- Name: sandboxes sandboxes_session_id_fkey; Type: FK CONSTRAINT; Schema: public; Owner: glovebox
--

ALTER TABLE ONLY public.sandboxes
    ADD CONSTRAINT sandboxes_session_id_fkey FOREIGN KEY (session_id) REFERENCES public.sessions(id) ON DELETE CASCADE;


--
-- Name: saved_files saved_files_session_id_fkey; Type: FK CONSTRAINT; Schema: public; Owner: glovebox
--

ALTER TABLE ONLY public.saved_files
    ADD CONSTRAINT saved_files_session_id_fkey FOREIGN KEY (session_id) REFERENCES public.sessions(id) ON DELETE CASCADE;


--
-- Name: sessions sessions_owner_id_fkey; Type: FK CONSTRAINT; Schema: public; Owner: glovebox
--

ALTER TABLE ONLY public.sessions
    ADD CONSTRAINT sessions_owner_id_fkey FOREIGN KEY (owner_id) REFERENCES public.users(id);


--
-- Name: shares shares_session_id_fkey; Type: FK CONSTRAINT; Schema: public; Owner: glovebox
--

ALTER TABLE ONLY public.shares
    ADD CONSTRAINT shares_session_id_fkey FOREIGN KEY (session_id) REFERENCES public.sessions(id) ON DELETE CASCADE;


--
-- Name: spending spending_user_id_fkey; Type: FK CONSTRAINT; Schema: public; Owner: glovebox
--

ALTER TABLE ONLY public.spending
    ADD CONSTRAINT spending_user_id_fkey FOREIGN KEY (user_id) REFERENCES public.users(id) ON DELETE CASCADE;


--
-- Name: steps steps_sandbox_fkey; Type: FK CONSTRAINT; Schema: public; Owner: glovebox
--

ALTER TABLE ONLY public.steps
    ADD CONSTRAINT steps_sandbox_fkey FOREIGN KEY (sandbox) REFERENCES public.sandboxes(name) ON DELETE CASCADE;


--
-- Name: task_visits task_visits_sandbox_fkey; Type: FK CONSTRAINT; Schema: public; Owner: glovebox
--

ALTER TABLE ONLY public.task_visits
    ADD CONSTRAINT task_visits_sandbox_fkey FOREIGN KEY (sandbox) REFERENCES public.tasks(sandbox) ON DELETE CASCADE;


--
-- Name: task_visits task_visits_session_id_fkey; Type: FK CONSTRAINT; Schema: public; Owner: glovebox
--

ALTER TABLE ONLY public.task_visits
    ADD CONSTRAINT task_visits_session_id_fkey FOREIGN KEY (session_id) REFERENCES public.sessions(id) ON DELETE CASCADE;


--
-- Name: tasks tasks_owner_id_fkey; Type: FK CONSTRAINT; Schema: public; Owner: glovebox
--

ALTER TABLE ONLY public.tasks
    ADD CONSTRAINT tasks_owner_id_fkey FOREIGN KEY (owner_id) REFERENCES public.users(id);


--
-- PostgreSQL database dump complete
--

\unrestrict pgHgCNvf6TUhiEHqdwtqcNedpJMgjKJefU0O2QLxWGmhXJZdynN398aRBNcbA2m

