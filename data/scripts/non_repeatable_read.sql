-- Reader reads one row twice, and Writer commits a change in between.
data: bank
Reader: BEGIN
Reader: SELECT balance_cents FROM account WHERE id = 1
Writer: BEGIN
Writer: UPDATE account SET balance_cents = 40000 WHERE id = 1
Writer: COMMIT
Reader: SELECT balance_cents FROM account WHERE id = 1
Reader: COMMIT
