# run: python __import__("clp.grounding.saved_label_rules").grounding.saved_label_rules.ground_label_rules("include \"other.clp\"", [], None)
