-- Two deposits each add to the balance that they read.
data: bank
Branch: BEGIN
Branch: SELECT balance_cents FROM account WHERE id = 1
Online: BEGIN
Online: SELECT balance_cents FROM account WHERE id = 1
Branch: UPDATE account SET balance_cents = :balance_cents + 1000 WHERE id = 1
Online: UPDATE account SET balance_cents = :balance_cents + 2000 WHERE id = 1
Branch: COMMIT
Online: COMMIT
