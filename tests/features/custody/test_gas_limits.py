"""EVM gas limits, against a token that charges far more than 20,000 gas for a new holder."""

from counterfoil.features.chains.infra.adapter import Status
from tests.features.chains import evm
from tests.features.chains.driver import open_driver

EXPENSIVE_NEW_HOLDER = """ -> bool:
    if self.balanceOf[receiver] == 0:
        for index: uint256 in range(4):
            self.balanceOf[convert(convert(receiver, uint256) ^ (index + 1), address)] = 1
    self.move(receiver, amount)
    return True
"""


def test_gas_limit_covers_a_receiver_whose_balance_becomes_zero(monkeypatch):
    monkeypatch.setattr(evm, "TOKENS", {"USDC": (6, EXPENSIVE_NEW_HOLDER)})
    with evm.running() as chain, open_driver(chain) as adapter:
        token = chain.tokens["USDC"]
        payment = adapter.create_payment(token, 400)
        chain.pay(token, [(payment.receiver, 5)])
        signed = adapter.sign_payment(payment)
        chain.node.rpc("anvil_impersonateAccount", payment.receiver)
        chain.give_coin(payment.receiver, 10**18)
        data = evm.encode_calldata("transfer", ["address", "uint256"], chain.outsider, 5)
        chain.node.rpc("eth_sendTransaction", {"from": payment.receiver, "to": token, "data": data})
        chain.finalise()
        assert chain.balance(payment.receiver, token) == 0
        adapter.broadcast(signed)
        chain.finalise()
        assert adapter.fetch_outcome(payment, [signed]).status is Status.SUCCEEDED
        assert chain.balance(payment.receiver, token) == 400
