-- Both tables are derived from the log: when they are empty, the sealer fills them again.

-- The Merkle tree's nodes from level 4 up. Lower ones are hashed from the records when wanted.
CREATE TABLE counterfoil_tree (
    level bigint,
    index bigint,
    hash bytea NOT NULL,
    PRIMARY KEY (level, index)
);

-- The newest checkpoint, which covers all that the earlier ones did.
CREATE TABLE counterfoil_checkpoint (
    only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    note text NOT NULL
);
