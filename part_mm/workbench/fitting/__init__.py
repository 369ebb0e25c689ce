"""From frozen backbones to a model in closed form: embed, choose, solve and find parts."""
