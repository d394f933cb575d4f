-- Sanctions lists, each under its digest. The log says which is in force.
CREATE TABLE counterfoil_sanctions (
    list text,
    number integer,
    kind text NOT NULL,
    programs text NOT NULL,
    names text[] NOT NULL,
    addresses text[] NOT NULL,
    PRIMARY KEY (list, number)
);
