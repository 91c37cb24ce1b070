-- The two accounts must hold 500 euros together. Each session checks, then takes 200 from one.
data: bank
Branch: BEGIN
Branch: SELECT sum(balance_cents) AS total_cents FROM account
Online: BEGIN
Online: SELECT sum(balance_cents) AS total_cents FROM account
Branch: UPDATE account SET balance_cents = balance_cents - 20000
          WHERE id = 1 AND :total_cents - 20000 >= 50000
Online: UPDATE account SET balance_cents = balance_cents - 20000
          WHERE id = 2 AND :total_cents - 20000 >= 50000
Branch: COMMIT
Online: COMMIT
