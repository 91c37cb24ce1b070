-- Two accounts: A has 500 euros and B has 300. Money is stored as integer cents.
CREATE TABLE account (
    id            INTEGER PRIMARY KEY,
    name          VARCHAR(40) NOT NULL,
    balance_cents INTEGER NOT NULL,
    CONSTRAINT no_overdraft CHECK (balance_cents >= 0)
);

CREATE TABLE audit_log (message VARCHAR(200) NOT NULL);

INSERT INTO account VALUES (1, 'A', 50000), (2, 'B', 30000);
