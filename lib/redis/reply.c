#include "lib/redis/reply.h"

#include <hiredis/hiredis.h>

static const redisReply *as(int type, const struct redis_reply *opaque)
{
    static const redisReply empty = {.str = ""};
    const redisReply *reply = (const redisReply *)opaque;
    return reply && reply->type == type ? reply : &empty;
}

size_t redis_count(const struct redis_reply *array)
{
    return as(REDIS_REPLY_ARRAY, array)->elements;
}

const struct redis_reply *redis_at(const struct redis_reply *array, size_t index)
{
    const redisReply *reply = as(REDIS_REPLY_ARRAY, array);
    return index < reply->elements ? (const struct redis_reply *)reply->element[index] : NULL;
}

int64_t redis_number(const struct redis_reply *reply)
{
    return as(REDIS_REPLY_INTEGER, reply)->integer;
}

const char *redis_text(const struct redis_reply *reply)
{
    return as(REDIS_REPLY_STRING, reply)->str;
}

size_t redis_size(const struct redis_reply *reply)
{
    return (size_t)as(REDIS_REPLY_STRING, reply)->len;
}
