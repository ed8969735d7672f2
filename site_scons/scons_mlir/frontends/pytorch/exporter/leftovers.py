def lower_leftovers(module, refuse):
    pass
