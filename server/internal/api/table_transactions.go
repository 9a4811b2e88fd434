package api

func transactionDeclarations() []declaration { return nil }
