-- Reader sees a balance that Writer later rolls back.
data: bank
Writer: BEGIN
Writer: UPDATE account SET balance_cents = 40000 WHERE id = 1
Reader: BEGIN
Reader: SELECT balance_cents FROM account WHERE id = 1
Writer: ROLLBACK
Reader: COMMIT
