-- The private key of each of our addresses, encrypted. `mac` ties the address to its owner.
CREATE TABLE counterfoil_vault (
    family text,
    owner text,
    address text NOT NULL,
    mac bytea NOT NULL,
    keeper text NOT NULL,
    ciphertext bytea NOT NULL,
    PRIMARY KEY (family, owner),
    UNIQUE (family, address)
);

-- How far each chain has been credited, and what was last seen beyond that.
CREATE TABLE counterfoil_listeners (
    chain text PRIMARY KEY,
    block bigint,
    block_hash text,
    latest bigint,
    pending bytea NOT NULL DEFAULT '[]',
    halted text,
    error text,
    checked_at timestamptz
);
