-- Addresses that someone has asked to have a token mailed to. They may be nobody's.
CREATE TABLE counterfoil_token_requests (
    id uuid PRIMARY KEY DEFAULT gen_random_uuid(),
    purpose text NOT NULL,
    address text NOT NULL,
    asked_at timestamptz NOT NULL DEFAULT counterfoil_now()
);
CREATE INDEX ON counterfoil_token_requests (asked_at);
