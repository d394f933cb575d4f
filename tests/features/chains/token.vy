# pragma version ~=0.4.3
# As much of ERC-20 as custody uses. tests/features/chains/evm.py adds one of several `transfer` functions.

event Transfer:
    sender: indexed(address)
    receiver: indexed(address)
    amount: uint256

symbol: public(String[16])
decimals: public(uint8)
balanceOf: public(HashMap[address, uint256])


@deploy
def __init__(symbol: String[16], decimals: uint8):
    self.symbol = symbol
    self.decimals = decimals
    self.balanceOf[msg.sender] = 10**40


@internal
def move(receiver: address, amount: uint256):
    self.balanceOf[msg.sender] -= amount
    self.balanceOf[receiver] += amount
    log Transfer(sender=msg.sender, receiver=receiver, amount=amount)


@external
def pay(receivers: DynArray[address, 1000], amounts: DynArray[uint256, 1000], fail: bool):
    for i: uint256 in range(len(receivers), bound=1000):
        self.move(receivers[i], amounts[i])
    assert not fail
