CREATE TABLE rates (currency text PRIMARY KEY, per_euro numeric NOT NULL);

CREATE TABLE orders (
  id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
  placed_at timestamptz NOT NULL DEFAULT now(),
  currency text NOT NULL,
  euro_cents integer NOT NULL,
  charged_cents integer NOT NULL,
  result text NOT NULL
);

-- People on call may read everything, and correct a rate.
CREATE ROLE oncall LOGIN PASSWORD 'example-oncall-password' IN ROLE pg_read_all_data, pg_monitor;
GRANT UPDATE ON rates TO oncall;
